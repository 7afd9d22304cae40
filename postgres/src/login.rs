//! From a new socket to a client that has given the password.

use std::collections::BTreeMap;

use bytes::{Buf, BufMut, Bytes};
use pgwire::api::auth::Password;
use pgwire::api::auth::sasl::SCRAM_SHA_256_METHOD;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramServerAuth, gen_salted_password};
use pgwire::messages::startup::Authentication;

use crate::activity::{Activities, Key};
use crate::error::{Error, Result, fatal, violation};
use crate::messages::{text, value};
use crate::wire::Wire;

/// The longest message before the password is known to be right.
const MOST_BYTES: usize = 10_000;
const CANCEL_REQUEST: u32 = 1234 << 16 | 5678;

/// What checks the password, without the password itself.
pub(crate) struct Verifier(Password);

impl Verifier {
    pub fn new(password: &str) -> Self {
        let salt: [u8; 16] = rand::random();
        Self(Password::new(Some(salt.into()), gen_salted_password(password, &salt, SCRAM_ITERATIONS)))
    }

    /// Returns once the client has proved that it has the password.
    pub async fn check(&self, wire: &mut Wire) -> Result<()> {
        let wrong = |_| fatal("28P01", "password authentication failed");
        let mut first = ask(wire, Authentication::SASL(vec![SCRAM_SHA_256_METHOD.into()])).await?;
        if text(&mut first)? != SCRAM_SHA_256_METHOD {
            return Err(violation("the only way to log in is SCRAM-SHA-256"));
        }
        let first = value(&mut first)?.unwrap_or_default();
        let (challenge, waiting) =
            ScramServerAuth::new().on_client_first_message(&first, self.0.clone()).map_err(wrong)?;
        let proof = ask(wire, Authentication::SASLContinue(challenge.into())).await?;
        let verdict = waiting.on_client_final_message(&proof).map_err(wrong)?;
        // SCRAM's other verdict is an error.
        if !verdict.starts_with("v=") {
            return Err(fatal("28P01", "password authentication failed"));
        }
        wire.push(Authentication::SASLFinal(verdict.into()))
    }
}

async fn ask(wire: &mut Wire, question: Authentication) -> Result<Bytes> {
    wire.push(question)?;
    wire.send().await?;
    match wire.message(MOST_BYTES).await? {
        (b'p', answer) => Ok(answer),
        (b'X', _) => Err(Error::Gone),
        _ => Err(violation("a password must come first")),
    }
}

/// Reads the first message, and gives the settings in it. A request to cancel is carried out, and ends the connection.
pub(crate) async fn greeting(wire: &mut Wire, activities: &Activities) -> Result<BTreeMap<String, String>> {
    let mut body = wire.body(MOST_BYTES).await?;
    let version = body.try_get_u32()?;
    if version == CANCEL_REQUEST {
        activities.cancel(Key { process: body.try_get_i32()?, secret: body.try_get_i32()? });
        return Err(Error::Gone);
    }
    if version >> 16 != 3 {
        return Err(fatal("0A000", "furl speaks version 3 of PostgreSQL's protocol"));
    }
    let mut settings = BTreeMap::new();
    while body.first().is_some_and(|&byte| byte != 0) {
        settings.insert(text(&mut body)?, text(&mut body)?);
    }
    let extensions: Vec<_> =
        settings.extract_if(.., |name, _| name.starts_with("_pq_.")).map(|(name, _)| name).collect();
    if version != 3 << 16 || !extensions.is_empty() {
        wire.push_with(b'v', |output| {
            output.put_u32(3 << 16);
            output.put_u32(extensions.len() as u32);
            extensions.iter().for_each(|name| output.extend(name.bytes().chain([0])));
        });
    }
    // There is one database, whatever it is called.
    settings.remove("database");
    if let Some(user) = settings.remove("user") {
        settings.insert("session_authorization".into(), user);
    }
    if let Some(options) = settings.remove("options") {
        settings.extend(command_line_settings(&options)?);
    }
    Ok(settings)
}

/// `-c name=value` and `--name=value`, where a backslash keeps a space.
fn command_line_settings(options: &str) -> Result<Vec<(String, String)>> {
    let options = options.replace("\\ ", "\0");
    let setting = |word: &str| match word.trim_start_matches("-c").trim_start_matches("--").split_once('=') {
        Some((name, value)) => Ok((name.replace('-', "_"), value.replace('\0', " "))),
        None => Err(fatal("42601", format!("{word:?} is not an option; write -c name=value"))),
    };
    options.split_whitespace().filter(|word| *word != "-c").map(setting).collect()
}
