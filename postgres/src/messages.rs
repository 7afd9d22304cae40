//! The messages of a client that has logged in.

use bytes::{Buf, Bytes};

use crate::error::{Result, refusal, violation};

pub(crate) enum Message {
    Query(String),
    Parse { name: String, sql: String, types: Vec<u32> },
    Bind(Bind),
    Describe(Named),
    Execute { portal: String, most_rows: Option<usize> },
    Close(Named),
    Flush,
    Sync,
    CopyData(Bytes),
    CopyDone,
    CopyFail,
    Terminate,
}

pub(crate) enum Named {
    Statement(String),
    Portal(String),
}

pub(crate) struct Bind {
    pub portal: String,
    pub statement: String,
    pub parameter_formats: Formats,
    pub parameters: Vec<Option<Bytes>>,
    pub result_formats: Formats,
}

/// Which of some values are binary: none, all alike, or each by itself.
#[derive(Clone, Default)]
pub(crate) struct Formats(Vec<bool>);

impl Formats {
    pub fn all_binary() -> Self {
        Self(vec![true])
    }

    pub fn is_binary(&self, place: usize) -> bool {
        self.0.get(place).or(self.0.first()).is_some_and(|&is_binary| is_binary)
    }

    pub fn check_count(&self, count: usize) -> Result<()> {
        if self.0.len() > 1 && self.0.len() != count {
            return refusal("08P01", format!("{} formats were given for {count} values", self.0.len()));
        }
        Ok(())
    }
}

pub(crate) fn utf8(bytes: &[u8]) -> Result<String> {
    str::from_utf8(bytes).map_or_else(|_| refusal("22021", "a text is not in UTF-8"), |text| Ok(text.into()))
}

/// A text that a zero ends.
pub(crate) fn text(body: &mut Bytes) -> Result<String> {
    let end = body.iter().position(|&byte| byte == 0).ok_or_else(|| violation("a text has no end"))?;
    utf8(&body.split_to(end + 1)[..end])
}

/// A length and that many bytes, or NULL.
pub(crate) fn value(body: &mut Bytes) -> Result<Option<Bytes>> {
    match usize::try_from(body.try_get_i32()?) {
        Err(_) => Ok(None),
        Ok(length) if length <= body.len() => Ok(Some(body.split_to(length))),
        Ok(_) => refusal("08P01", "a value is longer than its message"),
    }
}

fn counted<T>(body: &mut Bytes, item: impl Fn(&mut Bytes) -> Result<T>) -> Result<Vec<T>> {
    (0..body.try_get_u16()?).map(|_| item(body)).collect()
}

fn formats(body: &mut Bytes) -> Result<Formats> {
    counted(body, |body| Ok(body.try_get_i16()? != 0)).map(Formats)
}

fn named(body: &mut Bytes) -> Result<Named> {
    match body.try_get_u8()? {
        b'S' => Ok(Named::Statement(text(body)?)),
        b'P' => Ok(Named::Portal(text(body)?)),
        _ => Err(violation("a name is neither a statement's nor a portal's")),
    }
}

impl Message {
    pub fn read(kind: u8, mut body: Bytes) -> Result<Self> {
        let body = &mut body;
        Ok(match kind {
            b'Q' => Self::Query(text(body)?),
            b'P' => Self::Parse {
                name: text(body)?,
                sql: text(body)?,
                types: counted(body, |body| Ok(body.try_get_u32()?))?,
            },
            b'B' => Self::Bind(Bind {
                portal: text(body)?,
                statement: text(body)?,
                parameter_formats: formats(body)?,
                parameters: counted(body, value)?,
                result_formats: formats(body)?,
            }),
            b'D' => Self::Describe(named(body)?),
            b'E' => Self::Execute {
                portal: text(body)?,
                most_rows: body.try_get_i32()?.try_into().ok().filter(|&rows| rows > 0),
            },
            b'C' => Self::Close(named(body)?),
            b'H' => Self::Flush,
            b'S' => Self::Sync,
            b'd' => Self::CopyData(body.clone()),
            b'c' => Self::CopyDone,
            b'f' => Self::CopyFail,
            b'X' => Self::Terminate,
            other => return Err(violation(&format!("furl takes no message of type {:?}", char::from(other)))),
        })
    }
}
