//! Certificates, made as in PostgreSQL's manual and judged as `psql` judges them.

use super::parameters::{agree, harness_with_a_run};
use crate::harness::{Harness, Said, wait_until};
use recoup_testkit::postgres::{Server, sql};

/// The commands of the manual's "Creating Certificates", for the host `localhost`.
const MANUAL: &str = r#"
    request() { openssl req -new -nodes -text -out $1.csr -keyout $1.key -subj "/CN=$2"; chmod og-rwx $1.key; }
    openssl req -new -x509 -days 365 -nodes -text -out self.crt -keyout self.key -subj "/CN=localhost"
    request root root.yourdomain.com
    openssl x509 -req -in root.csr -text -days 3650 -extfile /etc/ssl/openssl.cnf -extensions v3_ca -signkey root.key -out root.crt
    request server localhost
    openssl x509 -req -in server.csr -text -days 365 -CA root.crt -CAkey root.key -CAcreateserial -out server.crt
    request intermediate intermediate.yourdomain.com
    openssl x509 -req -in intermediate.csr -text -days 1825 -extfile /etc/ssl/openssl.cnf -extensions v3_ca \
        -CA root.crt -CAkey root.key -CAcreateserial -out intermediate.crt
    openssl x509 -req -in server.csr -text -days 365 -CA intermediate.crt -CAkey intermediate.key -CAcreateserial -out leaf.crt
    cat leaf.crt intermediate.crt > chain.crt
"#;

/// `sign NAME ISSUER EXTENSIONS` certifies the server's key, and `under NAME EXTENSIONS` does so through an authority.
const VARIANTS: &str = r#"
    issue() { printf "$4" > extensions; openssl x509 -req -in $1.csr -days ${5:-1} -CA $3.crt -CAkey $3.key ${4:+-extfile extensions} -out $2.crt; }
    sign() { issue server "$@"; }
    under() { issue intermediate ca root "$2" $3; cp intermediate.key ca.key; sign $1 ca ''; cat ca.crt >> $1.crt; }
"#;

struct Site {
    server: Server,
    harness: Harness,
}

impl Site {
    fn new() -> Option<Self> {
        let server = Server::start()?;
        let harness = harness_with_a_run(&server.url());
        server.run(MANUAL);
        server.run("echo 'hostssl all all all scram-sha-256' > data/pg_hba.conf; echo 'local all all trust' >> data/pg_hba.conf");
        Some(Self { server, harness })
    }

    /// Has the server show a certificate, and waits until it does.
    fn serve(&self, name: &str) {
        let key = if name == "self" { name } else { "server" };
        self.server.run(&format!(
            r#"printf '%s\n' 'ssl = on' "ssl_cert_file = '../{name}.crt'" "ssl_key_file = '../{key}.key'" >> data/postgresql.conf
            pg_ctl reload -D data"#
        ));
        wait_until("the server has reloaded", || self.sql("show ssl_cert_file") == format!("../{name}.crt"));
    }

    fn sql(&self, statement: &str) -> String {
        let Server { folder, port, .. } = &self.server;
        sql(&format!("{}?host={}&port={port}", self.server.url(), folder.display()), statement)
    }

    /// In the query, `@` stands for the folder of certificates.
    fn url(&self, host: &str, query: &str) -> String {
        let query = query.replace('@', self.server.folder.to_str().unwrap());
        format!("{}?{query}", self.server.url().replace("127.0.0.1", host))
    }

    #[track_caller]
    fn agree(&self, host: &str, query: &str, refusal: Option<&str>) {
        agree(&self.harness, "", &self.url(host, query), refusal);
    }
}

const FULL: &str = "sslmode=verify-full&sslrootcert=@/root.crt";

#[test]
fn the_certificates_of_the_manual_are_taken() {
    let Some(site) = Site::new() else { return };
    for (name, root, other) in
        [("self", "self", "root"), ("server", "root", "self"), ("chain", "root", "self")]
    {
        site.serve(name);
        let checked = |mode| format!("sslmode={mode}&sslrootcert=@/{root}.crt");
        site.agree("localhost", "", None);
        site.agree("localhost", "sslmode=require&channel_binding=require", None);
        site.agree("localhost", &checked("verify-full"), None);
        site.agree("localhost", &(checked("verify-full") + "&ssl_max_protocol_version=TLSv1.2"), None);
        site.agree("127.0.0.1", &checked("verify-ca"), None);
        site.agree("127.0.0.1", &checked("verify-full"), Some("NotValidForName"));
        site.agree("localhost", &format!("sslmode=require&sslrootcert=@/{other}.crt"), Some("UnknownIssuer"));
    }
    site.agree("localhost", "sslmode=allow", None);
    site.agree("localhost", "sslmode=disable", Some("pg_hba.conf"));
    site.agree("localhost", "sslmode=verify-full", Some("UnknownIssuer"));

    // PostgreSQL 15's psql does not know `system`.
    let system = |host, query| {
        let mut list = site.harness.command("list --ledger");
        Said::by(list.arg(site.url(host, query)).env("SSL_CERT_FILE", site.server.folder.join("root.crt")))
    };
    system("localhost", "sslrootcert=system").exits(0);
    system("127.0.0.1", "sslrootcert=system").exits(4).says("NotValidForName");
    system("localhost", "sslrootcert=system&sslmode=require").exits(2).says("verify-full");

    site.harness.write(".postgresql/root.crt", site.server.run("cat root.crt"));
    site.agree("localhost", "sslmode=verify-full", None);
    site.serve("self");
    site.agree("localhost", "sslmode=require", Some("UnknownIssuer"));

    site.server.run("echo 'hostnossl all all all scram-sha-256' > data/pg_hba.conf; echo 'local all all trust' >> data/pg_hba.conf");
    site.serve("server");
    site.agree("localhost", "", None);
    site.agree("localhost", "sslmode=require", Some("pg_hba.conf"));
    site.server.run("echo 'ssl = off' >> data/postgresql.conf; pg_ctl restart -D data -l log");
    system("localhost", "sslrootcert=system").exits(4).says("TLS");
}

#[test]
fn a_certificate_that_proves_nothing_is_refused() {
    let Some(site) = Site::new() else { return };
    site.server.run(&format!(
        r#"{VARIANTS}
        sign expired root '' -1
        sign client root extendedKeyUsage=clientAuth
        sign critical root 1.2.3.4=critical,ASN1:NULL
        sign named root subjectAltName=DNS:*.example.com,IP:127.0.0.1
        under leafy basicConstraints=CA:FALSE
        under old ''
        under stale basicConstraints=CA:TRUE -1
        under unsigning 'basicConstraints=CA:TRUE\nkeyUsage=digitalSignature'
        under confined 'basicConstraints=CA:TRUE\nnameConstraints=excluded;DNS:db.example.com'
        openssl req -new -key server.key -subj /CN=db.example.com -out db.csr; issue db confined ca ''; cat ca.crt >> confined.crt
        cp self.key fake.key; openssl req -new -x509 -key fake.key -subj /CN=root.yourdomain.com -out fake.crt
        sign forged fake ''; cat fake.crt >> forged.crt
        printf '[ca]\ndefault_ca=it\n[it]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\n' > ca.cnf; : > index; echo 01 > number
        ca() {{ openssl ca -config ca.cnf -cert root.crt -keyfile root.key "$@"; }}
        ca -revoke server.crt; ca -gencrl -crldays 1 -out root.crl"#
    ));
    for (name, why) in [
        ("expired", "Expired"),
        ("client", "InvalidPurpose"),
        ("critical", "UnhandledCriticalExtension"),
        ("leaf", "UnknownIssuer"),
        ("leafy", "UnknownIssuer"),
        ("old", "UnknownIssuer"),
        ("stale", "UnknownIssuer"),
        ("unsigning", "UnknownIssuer"),
        ("forged", "UnknownIssuer"),
        ("named", "NotValidForName"),
    ] {
        site.serve(name);
        site.agree("localhost", FULL, Some(why));
    }
    let at_loopback = format!("{FULL}&hostaddr=127.0.0.1");
    site.agree("127.0.0.1", &format!("{FULL}&sslcrl=@/root.crl"), None);
    site.agree("db.example.com", &at_loopback, None);
    site.agree("a.db.example.com", &at_loopback, Some("NotValidForName"));
    site.serve("confined");
    site.agree("db.example.com", &at_loopback, Some("UnhandledCriticalExtension"));
    site.serve("server");
    site.agree("localhost", &format!("{FULL}&sslcrl=@/root.crl"), Some("Revoked"));
}

#[test]
fn a_client_shows_its_own_certificate() {
    let Some(site) = Site::new() else { return };
    site.server.run(&format!(
        r#"{VARIANTS}
        openssl req -new -key self.key -subj /CN=recoup -out client.csr; issue client client root ''
        echo "ssl_ca_file = '../root.crt'" >> data/postgresql.conf; sed -i s/scram-sha-256/cert/ data/pg_hba.conf"#
    ));
    site.serve("server");
    site.agree("localhost", FULL, Some("client certificate"));
    site.agree("localhost", &format!("{FULL}&sslcert=@/client.crt&sslkey=@/self.key"), None);
}
