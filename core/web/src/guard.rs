//! Whether a request is admitted: its host, its origin, and who sends it.

use crate::App;
use crate::problem::{Answer, Problem};
use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode, header};
use percent_encoding::percent_decode_str;
use recoup_ledger::access::{Access, Holder, Reach, Role, hash_of};

/// A session lasts until its token is revoked, and in a browser for this many seconds.
const SESSION: u32 = 30 * 24 * 3600;

/// Whoever sends a request.
#[derive(Clone)]
pub struct Visitor {
    pub holder: Holder,
    /// What their forms must carry. Another site cannot know it.
    pub form_key: String,
}

impl Visitor {
    pub fn needs(&self, role: Role) -> Answer<()> {
        if self.holder.may(role) {
            return Ok(());
        }
        Err(Problem::forbidden(format!("this needs a token with the role {role}")))
    }

    pub fn check_form(&self, key: Option<&str>) -> Answer<()> {
        if key.map(hash_of) == Some(hash_of(&self.form_key)) {
            return Ok(());
        }
        Err(Problem::forbidden("this form is not from the present session; open its page again"))
    }
}

impl<S: Sync> FromRequestParts<S> for Visitor {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Answer<Self> {
        parts.extensions.get().cloned().ok_or_else(unknown)
    }
}

pub fn unknown() -> Problem {
    Problem(StatusCode::UNAUTHORIZED, "this needs a token that is known, and has not been revoked".into())
}

pub fn text(headers: &HeaderMap, name: header::HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl App {
    /// The one of this server's origins that a request is addressed to.
    fn origin(&self, headers: &HeaderMap) -> Answer<&str> {
        let host = text(headers, header::HOST).unwrap_or_default().to_lowercase();
        let is_it = |origin: &&String| origin.split_once("://").is_some_and(|(_, known)| known == host);
        let why = "this server does not go by that name; name it with `recoup serve --url`";
        self.origins
            .iter()
            .rfind(is_it)
            .map(String::as_str)
            .ok_or(Problem(StatusCode::MISDIRECTED_REQUEST, why.into()))
    }

    /// Browsers share cookies between the ports of a host, so the name holds the port.
    fn cookie_name(origin: &str) -> String {
        let port = origin.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.starts_with('/'));
        let prefix = if origin.starts_with("https:") { "__Host-" } else { "" };
        format!("{prefix}recoup{}", port.unwrap_or_default().trim_matches(|c: char| !c.is_ascii_digit()))
    }

    /// The `Set-Cookie` that signs a browser in with this token, or out with none.
    pub fn cookie(&self, headers: &HeaderMap, token: Option<&str>) -> Answer<String> {
        let origin = self.origin(headers)?;
        let secure = if origin.starts_with("https:") { "; Secure" } else { "" };
        let (name, age) = (Self::cookie_name(origin), token.map_or(0, |_| SESSION));
        Ok(format!(
            "{name}={}; Path=/; HttpOnly; SameSite=Lax; Max-Age={age}{secure}",
            token.unwrap_or_default()
        ))
    }

    pub async fn holder(&self, token: &str) -> Answer<Option<Holder>> {
        let (hash, name) = &self.starter;
        if hash_of(token) == *hash {
            return Ok(Some(Holder { name: name.clone(), reach: Reach::Ledger(Role::Admin) }));
        }
        Ok(Access::load(self.host.ledger()).await?.holder(token))
    }

    async fn link_holder(&self, run: &str, secret: &str) -> Answer<Holder> {
        let ledger = self.host.ledger();
        let why = "this link is not known, has expired, or has been revoked; \
                   someone who can sign in finds its gate in the inbox";
        let gone = || Problem(StatusCode::GONE, why.into());
        let run = percent_decode_str(run).decode_utf8_lossy().parse().map_err(|_| gone())?;
        Access::load(ledger).await?.link_holder(ledger, &run, secret).await?.ok_or_else(gone)
    }

    /// `None` is for one who is signing in. The API takes no cookie, so no other site can have a browser call it.
    pub(crate) async fn admit(&self, request: &Parts) -> Answer<Option<Visitor>> {
        let (headers, path) = (&request.headers, request.uri.path());
        let origin = self.origin(headers)?;
        let is_safe = matches!(request.method, Method::GET | Method::HEAD);
        if !is_safe && text(headers, header::ORIGIN).is_some_and(|from| from != origin) {
            return Err(Problem::forbidden("this request comes from another site"));
        }
        let visitor =
            |holder, secret| Visitor { holder, form_key: hash_of(&format!("form {secret}")).to_string() };
        if let Some((run, secret)) = path.strip_prefix("/link/").and_then(|rest| rest.split_once('/')) {
            return Ok(Some(visitor(self.link_holder(run, secret).await?, secret)));
        }
        if path == "/sign-in" || path.starts_with("/sign-in/") {
            return Ok(None);
        }
        let name = Self::cookie_name(origin);
        let cookies =
            headers.get_all(header::COOKIE).iter().flat_map(|it| it.to_str().unwrap_or_default().split(';'));
        let cookie =
            cookies.filter_map(|it| it.trim().split_once('=')).find(|it| it.0 == name).map(|it| it.1);
        let bearer = text(headers, header::AUTHORIZATION).and_then(|it| it.split_once(' '));
        let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map(|it| it.1.trim());
        let token = if is_api(path) { bearer } else { cookie }.ok_or_else(unknown)?;
        Ok(Some(visitor(self.holder(token).await?.ok_or_else(unknown)?, token)))
    }
}

pub fn is_api(path: &str) -> bool {
    path.starts_with("/api/")
}
