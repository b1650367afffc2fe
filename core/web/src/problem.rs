//! Why a request gets no answer. The guard writes it as a page or as JSON.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use recoup_ledger::Error;
use recoup_projector::{BadName, Refusal};

#[derive(Debug, Clone)]
pub struct Problem(pub StatusCode, pub String);

pub type Answer<T = Response> = Result<T, Problem>;

impl Problem {
    pub fn bad(why: impl Into<String>) -> Self {
        Self(StatusCode::BAD_REQUEST, why.into())
    }

    pub fn forbidden(why: impl Into<String>) -> Self {
        Self(StatusCode::FORBIDDEN, why.into())
    }

    pub fn absent(why: impl Into<String>) -> Self {
        Self(StatusCode::NOT_FOUND, why.into())
    }

    pub fn conflict(why: impl Into<String>) -> Self {
        Self(StatusCode::CONFLICT, why.into())
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match &error {
            Error::NoSuchRun(_) | Error::Pruned(_) | Error::Refused(Refusal::NoSuchGate { .. }) => {
                StatusCode::NOT_FOUND
            }
            Error::Refused(_) => StatusCode::CONFLICT,
            Error::Store(_) => StatusCode::SERVICE_UNAVAILABLE,
            Error::Host(_) => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self(status, error.to_string())
    }
}

impl From<BadName> for Problem {
    fn from(error: BadName) -> Self {
        Self::bad(error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = self.0.into_response();
        response.extensions_mut().insert(self);
        response
    }
}
