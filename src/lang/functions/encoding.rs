//! Encodings and hashes.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::{GeneralPurpose, PAD, STANDARD};
use md5::Md5;
use percent_encoding::percent_decode_str;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use uuid::Uuid;

use super::{Args, Function, fail, function, text};
use crate::base::{Result, percent_encoded};
use crate::lang::eval::Budget;
use crate::lang::value::go_json_string;
use crate::lang::{Type, Value, limits};

pub(super) const FUNCTIONS: &[Function] = &[
    function("base64decode", "s", 's', |a| utf8(from_base64(a.text(0))?)),
    function("base64encode", "s", 's', |a| base64(a.text(0).as_bytes())),
    function("base64gunzip", "s", 's', gunzip).tofu_only(),
    // The bytes depend on the engine's compressor.
    function("base64gzip", "s", 's', |a| a.unknown()),
    function("base64sha256", "s", 's', |a| {
        base64_hash::<Sha256>(a.text(0).as_bytes())
    }),
    function("base64sha512", "s", 's', |a| {
        base64_hash::<Sha512>(a.text(0).as_bytes())
    }),
    function("bcrypt", "sn?", 's', |a| a.unknown()),
    function("csvdecode", "s", 'a', |a| a.decoded("csv", csv_decode)),
    function("jsondecode", "s", 'a', |a| a.decoded("json", json_decode)),
    function("jsonencode", "z", 's', |a| text(json_text(&a.values[0]))),
    function("md5", "s", 's', |a| hex_hash::<Md5>(a.text(0).as_bytes())),
    // Private keys are left to the engine.
    function("rsadecrypt", "ss", 's', |a| a.unknown()),
    function("sha1", "s", 's', |a| hex_hash::<Sha1>(a.text(0).as_bytes())),
    function("sha256", "s", 's', |a| {
        hex_hash::<Sha256>(a.text(0).as_bytes())
    }),
    function("sha512", "s", 's', |a| {
        hex_hash::<Sha512>(a.text(0).as_bytes())
    }),
    function("textdecodebase64", "ss", 's', text_decode),
    function("textencodebase64", "ss", 's', text_encode),
    function("urldecode", "s", 's', url_decode).tofu_only(),
    function("urlencode", "s", 's', |a| {
        text(percent_encoded(a.text(0)).replace("%20", "+"))
    }),
    function("uuid", "", 's', |a| a.unknown()),
    function("uuidv5", "ss", 's', uuid_v5),
];

pub(super) fn base64(bytes: &[u8]) -> Result<Value> {
    text(STANDARD.encode(bytes))
}

fn hex_hash<D: Digest>(bytes: &[u8]) -> Result<Value> {
    in_hex(&D::digest(bytes))
}

pub(super) fn in_hex(bytes: &[u8]) -> Result<Value> {
    text(hex::encode(bytes))
}

fn base64_hash<D: Digest>(bytes: &[u8]) -> Result<Value> {
    base64(&D::digest(bytes))
}

pub(super) fn utf8(bytes: impl AsRef<[u8]>) -> Result<Value> {
    str::from_utf8(bytes.as_ref()).map_or_else(|_| fail("the content is not UTF-8 text"), text)
}

fn from_base64(text: &str) -> Result<Vec<u8>> {
    let lenient = GeneralPurpose::new(
        &base64::alphabet::STANDARD,
        PAD.with_decode_allow_trailing_bits(true),
    );
    lenient
        .decode(text.replace(['\r', '\n'], ""))
        .or_else(|_| fail("the text is not valid Base64"))
}

fn gunzip(args: &Args) -> Result<Value> {
    let (packed, mut bytes) = (from_base64(args.text(0))?, Vec::new());
    match flate2::read::MultiGzDecoder::new(&packed[..])
        .take(limits::FILE_BYTES as u64)
        .read_to_end(&mut bytes)
    {
        Ok(limits::FILE_BYTES) => Err(Budget::too_large()),
        Ok(_) => utf8(bytes).or_else(|_| args.unknown()),
        Err(_) => fail("the data is not in gzip format"),
    }
}

/// As the engines write it: keys in order, no spaces, and HTML's signs escaped. The value is wholly
/// known.
pub(super) fn json_text(value: &Value) -> String {
    if let Some(items) = value.as_slice() {
        return format!(
            "[{}]",
            items.iter().map(json_text).collect::<Vec<_>>().join(",")
        );
    }
    if let Some(fields) = value.as_map() {
        let fields = fields
            .iter()
            .map(|(key, field)| format!("{}:{}", go_json_string(key), json_text(field)));
        return format!("{{{}}}", fields.collect::<Vec<_>>().join(","));
    }
    value
        .as_str()
        .map_or_else(|| value.to_hcl(), go_json_string)
}

fn json_decode(args: &Args) -> Result<Value> {
    match serde_json::from_str(args.text(0)) {
        Ok(json) => Ok(Value::from_json(&json)),
        // The engines take deeper nesting, and half a surrogate pair.
        Err(error)
            if ["recursion", "surrogate", "hex escape"]
                .iter()
                .any(|why| error.to_string().contains(why)) =>
        {
            args.unknown()
        }
        Err(error) => fail(format!("invalid JSON: {error}")),
    }
}

fn csv_decode(args: &Args) -> Result<Value> {
    let source = args.text(0).replace("\r\n", "\n");
    // The engines refuse stray quotes and keep a byte order mark, which the library does not.
    let mut quoted = source.split('"').step_by(2).enumerate().peekable();
    let mut tidy =
        source.matches('"').count().is_multiple_of(2) && !source.contains(['\r', '\u{feff}']);
    while let Some((at, between)) = quoted.next() {
        let (opens, closes) = (
            between.starts_with([',', '\n']),
            between.ends_with([',', '\n']),
        );
        tidy &= between.is_empty() || (at == 0 || opens) && (quoted.peek().is_none() || closes);
    }
    if !tidy {
        return args.unknown();
    }
    let mut rows = csv::ReaderBuilder::new()
        .has_headers(false)
        .from_reader(source.as_bytes())
        .into_records();
    let Some(Ok(header)) = rows.next() else {
        return fail("there is no header line");
    };
    let columns: BTreeMap<_, _> = header
        .iter()
        .map(|name| (name.to_owned(), Type::String))
        .collect();
    if columns.len() < header.len() {
        return fail("two columns have the same name");
    }
    let row = |row: csv::Result<csv::StringRecord>| {
        let row = row.or_else(|error| fail(error.to_string()))?;
        Ok(Value::object(
            header
                .iter()
                .map(str::to_owned)
                .zip(row.iter().map(Value::string))
                .collect(),
        ))
    };
    Ok(Value::list(
        Type::object(columns),
        rows.map(row).collect::<Result<_>>()?,
    ))
}

/// Of the many encodings that the engines know, these are Unicode's own and Latin-1.
fn text_encode(args: &Args) -> Result<Value> {
    let units = args.text(0).encode_utf16();
    let bytes: Option<Vec<u8>> = match args.text(1).to_uppercase().as_str() {
        "UTF-8" => Some(args.text(0).into()),
        "UTF-16LE" => Some(units.flat_map(u16::to_le_bytes).collect()),
        "UTF-16BE" => Some(units.flat_map(u16::to_be_bytes).collect()),
        "ISO-8859-1" => units.map(|unit| u8::try_from(unit).ok()).collect(),
        _ => None,
    };
    bytes.map_or(args.unknown(), |bytes| base64(&bytes))
}

fn text_decode(args: &Args) -> Result<Value> {
    let bytes = from_base64(args.text(0))?;
    let utf16 = |unit: fn([u8; 2]) -> u16| match bytes.as_chunks() {
        (pairs, []) => {
            String::from_utf16(&pairs.iter().copied().map(unit).collect::<Vec<_>>()).ok()
        }
        _ => None,
    };
    let decoded = match args.text(1).to_uppercase().as_str() {
        "UTF-8" => str::from_utf8(&bytes).ok().map(str::to_owned),
        "UTF-16LE" => utf16(u16::from_le_bytes),
        "UTF-16BE" => utf16(u16::from_be_bytes),
        "ISO-8859-1" => Some(bytes.iter().copied().map(char::from).collect()),
        _ => None,
    };
    decoded
        .filter(|decoded| !decoded.contains(char::REPLACEMENT_CHARACTER))
        .map_or(args.unknown(), text)
}

fn url_decode(args: &Args) -> Result<Value> {
    if !args
        .text(0)
        .split('%')
        .skip(1)
        .all(|rest| rest.get(..2).is_some_and(|code| hex::decode(code).is_ok()))
    {
        return fail("a `%` is not followed by two hex digits");
    }
    percent_decode_str(&args.text(0).replace('+', " "))
        .decode_utf8()
        .map_or(args.unknown(), text)
}

fn uuid_v5(args: &Args) -> Result<Value> {
    let namespace = match args.text(0) {
        "dns" => Uuid::NAMESPACE_DNS,
        "url" => Uuid::NAMESPACE_URL,
        "oid" => Uuid::NAMESPACE_OID,
        "x500" => Uuid::NAMESPACE_X500,
        other => Uuid::parse_str(other)
            .or_else(|_| fail("the namespace must be dns, url, oid, x500 or a UUID"))?,
    };
    text(Uuid::new_v5(&namespace, args.text(1).as_bytes()).to_string())
}
