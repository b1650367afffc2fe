//! A ledger's web inbox and JSON API. Pages are rendered on the server, and work without JavaScript.
//!
//! `guard` decides who may ask what. `index` keeps what lists need in memory, and `pages` and `api` answer.

mod actions;
mod address;
mod api;
mod front;
mod guard;
mod index;
mod pages;
mod problem;

pub use address::Public;

use axum::routing::get;
use axum::{Router, middleware};
use index::Index;
use recoup_host::Host;
use recoup_ledger::access::{self, Access};
use recoup_ledger::pools::DailySpending;
use recoup_ledger::{Error, Reply, Stop};
use recoup_projector::Digest;
use std::net::{SocketAddr, TcpListener};
use std::sync::Arc;

/// How a ledger is served.
pub struct Settings {
    /// Where to listen.
    pub listen: SocketAddr,
    /// Where people reach the server. The ledger remembers it.
    pub public: Public,
    /// Whether a proxy in front of it provides TLS, without which it listens only on loopback.
    pub is_behind_tls: bool,
    /// Whether this process also keeps runs moving.
    pub is_watching: bool,
}

/// A server that listens, and has yet to answer.
pub struct Server {
    listener: TcpListener,
    app: Arc<App>,
    link: String,
}

struct App {
    host: Host,
    /// The values of `Origin` that are this server's. The last is the one that people are given.
    origins: Vec<String>,
    /// The hash of the token that signs its starter in, and their name. It is not stored, and ends with the process.
    starter: (Digest, String),
    is_watching: bool,
    index: tokio::sync::Mutex<Index>,
    spending: tokio::sync::Mutex<DailySpending>,
}

impl Server {
    /// Checks the settings, records the public address, and listens.
    pub async fn bind(host: Host, settings: Settings) -> Result<Self, Error> {
        let ledger = host.ledger();
        let public = match &settings.public {
            Public::AsRecorded => Access::load(ledger).await?.address,
            Public::None => None,
            Public::At(address) => Some(address.clone()),
        };
        address::check_exposure(&settings, public.as_deref())?;
        let cannot = |error| Error::Invalid(format!("cannot listen on {}: {error}", settings.listen));
        let listener = TcpListener::bind(settings.listen).map_err(cannot)?;
        listener.set_nonblocking(true).map_err(cannot)?;
        let origins = address::origins(listener.local_addr().map_err(cannot)?, public.clone());
        access::set_address(ledger, public.as_deref()).await?;
        ledger.list_previews();
        let secret = access::new_secret()?;
        let link = format!("{}/sign-in/{secret}", origins.last().map_or("", String::as_str));
        let mut index = Index::new(ledger);
        index.catch_up().await?;
        let mut spending = DailySpending::default();
        spending.catch_up(ledger).await?;
        let starter = (access::hash_of(&secret), Reply::user());
        let app = App {
            host,
            origins,
            starter,
            is_watching: settings.is_watching,
            index: index.into(),
            spending: spending.into(),
        };
        Ok(Self { listener, app: Arc::new(app), link })
    }

    /// The link that signs its starter in, as an admin.
    pub fn link(&self) -> &str {
        &self.link
    }

    /// Answers on this thread until the ledger's handle is stopped.
    pub fn run(self) -> std::io::Result<()> {
        let ledger = self.app.host.ledger().clone();
        let routes = Router::new()
            .merge(pages::routes())
            .nest("/api", api::routes())
            .layer(middleware::from_fn_with_state(self.app.clone(), front::receive))
            .route("/healthz", get(async || "ok\n"))
            .with_state(self.app);
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let serving =
                std::pin::pin!(front::listen(tokio::net::TcpListener::from_std(self.listener)?, routes));
            let stopped = std::pin::pin!(ledger.stopped(Stop::Gracefully));
            futures_util::future::select(serving, stopped).await;
            Ok(())
        })
    }
}
