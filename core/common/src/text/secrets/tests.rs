use super::*;

/// Without the environment of whoever runs the tests.
fn knowing(values: &[(&str, &str)]) -> Secrets {
    let mut secrets = Secrets::default();
    for (name, value) in values {
        secrets.add(name, value);
    }
    secrets
}

#[test]
fn names_mark_secrets() {
    let marked = "GH_TOKEN apiKey db.password PGPASSWORD key API_KEY_2 client-secret-id \
        MYSQL_PWD GH_PAT HTTP_AUTH Authorization AUTH_HEADER";
    assert_eq!(marked.split(' ').find(|name| names::masked_from(name).is_none()), None);
    let plain = "max_tokens keyboard KEY_COLUMN monkey bypass PWD OLDPWD SSH_AUTH_SOCK PATH GIT_AUTHOR_NAME \
        authorization_id pat";
    assert_eq!(plain.split(' ').find(|name| names::masked_from(name).is_some()), None);
}

#[test]
fn a_urls_password_is_masked_however_it_is_written() {
    let secrets = knowing(&[("RECOUP_LEDGER", "postgres://ann:ab/cd+Ef9@db/x")]);
    assert_eq!(secrets.mask("ab/cd+Ef9 db?password=pw&a=b"), "[secret] db?password=[secret]&a=b");
    let secrets = knowing(&[("a", "amqp://ann:ab/cd+Ef9@db"), ("b", "http://host:80/package@2")]);
    assert_eq!(secrets.mask("ab/cd+Ef9 80/package"), "[secret] 80/package");
}

#[test]
fn the_fields_of_json_mark_secrets_too() {
    let config = r#"{"db": [{"key": "primary", "password": "h\u00fcnter22"}], "credentials": {"pin": 123}}"#;
    let secrets = knowing(&[("config", config)]);
    assert_eq!(secrets.mask(r"primary: hünter22, h\u00fcnter22"), "primary: [secret], [secret]");
    let shown = r#"{"db": [{"key": "primary", "password": "[secret]"}], "credentials": {"pin": "[secret]"}}"#;
    assert_eq!(secrets.show("config", config), shown);
}

#[test]
fn values_and_url_passwords_are_masked() {
    let secrets = knowing(&[("token", "hunter22"), ("pin_key", "123"), ("pem_key", "line-one\nline-two\n")]);
    let masked = secrets.mask("hunter22 123 line-two postgres://app:p@ss@db/x http://host:80/a@b");
    assert_eq!(masked, "[secret] 123 [secret] postgres://app:[secret]@db/x http://host:80/a@b");
}

#[test]
fn a_secret_inside_a_setting_is_known_by_itself() {
    let secrets = knowing(&[
        ("HTTP_AUTH", "ann:hush-one"),
        ("headers", r#"{"Authorization": "Basic aHVzaDp0d28="}"#),
        ("DB", "Server=db;Password=hush three;Pooling=true"),
        ("REMOTE", "https://ghp_hush4hush4hush4@github.com/a/b"),
    ]);
    let masked = secrets.mask("ann hush-one aHVzaDp0d28= hush three ghp_hush4hush4hush4");
    assert_eq!(masked, "ann [secret] [secret] [secret] [secret]");
}

#[test]
fn credentials_are_known_by_where_they_stand() {
    for (text, masked) in [
        ("> Authorization: Basic dXNlcjpwYXNz\r\n", "> Authorization: Basic [secret]\r\n"),
        ("{'authorization': 'token ab-cd-ef'}", "{'authorization': 'token [secret]'}"),
        ("sent Bearer eyJhbGciOi.J9x_y-z.", "sent Bearer [secret]."),
        ("https://ghp_0123456789abcdef@github.com/a", "https://[secret]@github.com/a"),
        (
            "Server=db;User Id=sa;Password=p&w d;Pooling=true",
            "Server=db;User Id=sa;Password=[secret];Pooling=true",
        ),
        ("Driver=x;UID=sa;PWD={a;b};", "Driver=x;UID=sa;PWD={[secret]};"),
        ("Password=pw;Server=db", "Password=[secret];Server=db"),
        ("host=db password='p w' port=1", "host=db password='[secret]' port=1"),
    ] {
        let secrets = Secrets::default();
        assert_eq!([secrets.mask(text), secrets.content(text), secrets.mask(masked)], [masked; 3]);
    }
}

#[test]
fn ordinary_errors_are_left_alone() {
    let text = "PWD=/srv ssh://git@host/a https://deploy@host Bearer realm=\"api\", a Bearer token is needed; \
        authorization: failed";
    assert_eq!(Secrets::default().mask(text), text);
}

#[test]
fn source_code_is_left_alone_in_content() {
    let code = r#"
+    db = connect(host=host, user=user, password=password)
+        password=settings.db_password,
+    url = f"postgres://{user}:{password}@{host}/x?password={password}"
+    git clone https://${TOKEN}@host/a https://ci:$TOKEN@host/b
+    dsn := fmt.Sprintf("host=%s password=%s", host, password)
+    var text = "Server=db;Password=" + password + ";Pooling=true";
+    var text = 'Server=db;Password=' + password + ';Pooling=true';
+    headers = {"Authorization": f"Bearer {token}", authorization: config.oauth2AccessToken}
+    curl -H "Authorization: Bearer YOUR_ACCESS_TOKEN" -H "Authorization: Bearer $TOKEN"
"#;
    assert_eq!(Secrets::default().content(code), code);
    assert_eq!(Secrets::default().mask("login(password=hunter22)"), "login(password=[secret]");
}

#[test]
fn masked_json_stays_json() {
    let secrets = knowing(&[("pin_token", "123456"), ("token", "a\"b/c\u{e9}d")]);
    let made = r#"{"n": 123456, "a\"b\/c\u00E9d": ["{\"u\": \"x?password=p\"}"], "access_token": "t0k3n-t0k3n",
        "token": "USDC", "s3_key": "2024/may.csv"}"#;
    let shown = r#"{"n": "[secret]", "[secret]": ["{\"u\": \"x?password=[secret]\"}"], "access_token": "[secret]",
        "token": "USDC", "s3_key": "2024/may.csv"}"#;
    assert_eq!(secrets.content(made), shown);
    assert_eq!(secrets.artifact(&Artifact::of(&123456).unwrap()), Artifact::of(&MASK).ok());
}

#[test]
fn different_amounts_and_ids_never_compare_equal() {
    let secrets =
        knowing(&[("jobs", r#"[{"authorization": "auth_100001"}, {"authorization": "auth_100002"}]"#)]);
    for value in [
        r#"{"authorization": "auth_100001", "db_pwd": 5}"#,
        r#""auth_100002""#,
        r#""host=db;password=x;amount=5""#,
        r#""pay Bearer 2024-series-A-0001""#,
        r#""https://customer1234567890@host http://host:80?to=ann@host""#,
    ] {
        assert_eq!(secrets.show_for(Purpose::Comparison, "auth", value), value);
    }
    let renewed = r#"{"Authorization": "Bearer abc123"}"#;
    assert_eq!(secrets.show_for(Purpose::Comparison, "headers", renewed), r#"{"Authorization": "[secret]"}"#);
}

#[test]
fn a_secret_is_masked_as_programs_encode_it() {
    let secrets = knowing(&[("token", r#"p@ss wörd/"~?>>>9"#)]);
    for form in [
        "p%40ss%20w%C3%B6rd/%22~%3F%3E%3E%3E9",
        "p%40ss%20w%C3%B6rd%2F%22~%3F%3E%3E%3E9",
        "p%40ss+w%C3%B6rd%2F%22~%3F%3E%3E%3E9",
        r#"p@ss w\u00f6rd/\"~?>>>9"#,
        r#"p@ss w\u00f6rd\/\"~?>>>9"#,
        "cEBzcyB3w7ZyZC8ifj8+Pj45",
        "cEBzcyB3w7ZyZC8ifj8-Pj45",
    ] {
        assert_eq!(secrets.content(form), MASK, "{form}");
    }
    // After `me:`, `ann:` and `anna:`, and before a line break.
    let masked = [
        "bWU6cEBzcyB3w7ZyZC8ifj8+Pj45Cg==",
        "YW5uOnBAc3Mgd8O2cmQvIn4/Pj4+OQo=",
        "YW5uYTpwQHNzIHfDtnJkLyJ+Pz4+PjkK",
    ]
    .map(|form| secrets.content(form));
    assert_eq!(masked, ["bWU6[secret]Cg==", "YW5uOn[secret]Qo=", "YW5uYTp[secret]kK"]);
}

#[test]
fn a_credential_is_masked_in_each_line_of_json_lines() {
    let lines =
        "{\"id\":1,\"access_token\":\"ak_live_22222222\"}\r\nnote\n{\"api_key\":\"ak_live_33333333\"}\n";
    let masked = "{\"id\":1,\"access_token\":\"[secret]\"}\r\nnote\n{\"api_key\":\"[secret]\"}\n";
    assert_eq!(Secrets::default().content(lines), masked);
}

#[test]
fn a_credential_that_a_message_prints_as_a_field_is_masked() {
    let said = r#"401 {"password":"hun\"ter2pw","key":"ticket-12"} for {'access_token': 'abcdef123456'}"#;
    let masked = r#"401 {"password":"[secret]","key":"ticket-12"} for {'access_token': '[secret]'}"#;
    assert_eq!(Secrets::default().mask(said), masked);
}
