//! `serve` and `token`.

use super::output::{self, table};
use super::{Cli, Exit, Finish, StopOnSignal};
use crate::{Error, RunId, Stop};
use recoup_ledger::access::{self, Access, Role};
use recoup_ledger::clock::timestamp;
use recoup_web::{Public, Server, Settings};
use serde_json::json;
use std::net::SocketAddr;

#[derive(clap::Args)]
pub struct Serve {
    /// Where to listen
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7377")]
    listen: SocketAddr,
    /// Where people reach it, or none. The ledger remembers this, and notifications then have a link
    #[arg(long, value_name = "PUBLIC")]
    url: Option<Public>,
    /// A proxy in front of it provides TLS, so it may listen off loopback
    #[arg(long)]
    behind_tls: bool,
    /// Also keep runs moving, as `watch` does
    #[arg(long)]
    watch: bool,
}

#[derive(clap::Subcommand)]
pub enum TokenVerb {
    /// Make a token, and print it. Only its hash is stored
    Add {
        /// Whose it is. Their responses are recorded under this name
        name: String,
        /// What it allows: view, answer, send or admin
        #[arg(long, default_value = "answer", value_parser = parse_role)]
        role: Role,
    },
    /// Show the tokens
    List,
    /// End a token, or the links that have been sent for a gate
    Revoke {
        /// The token's name, or a gate such as demo:1
        #[arg(value_name = "NAME|GATE")]
        name: String,
    },
}

fn parse_role(text: &str) -> Result<Role, String> {
    serde_json::from_value(text.into()).map_err(|error| error.to_string().replace("variant", "role"))
}

impl Cli {
    pub async fn serve(&self, args: Serve) -> Finish {
        let ledger = self.open().await?;
        let public = args.url.unwrap_or_default();
        let settings =
            Settings { listen: args.listen, public, is_behind_tls: args.behind_tls, is_watching: args.watch };
        let server = Server::bind(ledger.as_ref().clone(), settings).await?;
        let _signals = StopOnSignal::new(&ledger, Stop::Now)?;
        output::say("This link signs you in for as long as the server runs:");
        self.show(server.link(), &json!({ "link": server.link() }))?;
        let serving = async {
            blocking::unblock(move || server.run()).await.map_err(|error| Error::Host(error.into()))
        };
        let watching = async {
            let trouble = |run: &RunId, error: &Error| output::complain("error", &format!("{run}: {error}"));
            if args.watch { self.watcher(&ledger, None).watch(false, trouble).await } else { Ok(()) }
        };
        futures_lite::future::try_zip(serving, watching).await?;
        Ok(Exit::Interrupted)
    }

    pub async fn token(&self, verb: TokenVerb) -> Finish {
        match verb {
            TokenVerb::Add { name, role } => {
                let ledger = self.open().await?;
                let token = access::add_token(ledger.handle(), &name, role).await?;
                let address = Access::load(ledger.handle()).await?.address.filter(|_| role != Role::Send);
                let how = address.map(|address| format!(" It signs in at {address}.")).unwrap_or_default();
                output::say(&format!(
                    "This is {name}'s token, with the role {role}. It is not shown again.{how}"
                ));
                self.show(&token, &json!({ "name": name, "role": role, "token": token }))?;
            }
            TokenVerb::List => {
                let Some(ledger) = self.open_existing().await? else {
                    return self.show_nothing("There is no token");
                };
                let tokens = Access::load(ledger.handle()).await?.tokens;
                let each = || tokens.values().map(|it| (it.name.clone(), it.role, timestamp(it.added)));
                let mut rows = vec![["NAME", "ROLE", "ADDED"].map(String::from).to_vec()];
                rows.extend(each().map(|(name, role, added)| vec![name, role.to_string(), added]));
                let entries: Vec<_> = each()
                    .map(|(name, role, added)| json!({ "name": name, "role": role, "added": added }))
                    .collect();
                self.show(
                    &if tokens.is_empty() { "There is no token.".into() } else { table(&rows) },
                    &entries,
                )?;
            }
            TokenVerb::Revoke { name } => {
                let ledger = self.open_existing().await?.ok_or(Error::Invalid(self.no_ledger()?))?;
                let what = if name.contains(':') {
                    access::revoke_links(ledger.handle(), &name.parse()?).await?;
                    "The links that were sent for"
                } else {
                    access::revoke_token(ledger.handle(), &name).await?;
                    "The token and the sessions of"
                };
                self.show(&format!("{what} {name} are revoked."), &json!({ "revoked": name }))?;
            }
        }
        Ok(Exit::Done)
    }
}
