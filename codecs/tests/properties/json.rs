//! The reading of JSON text against `serde_json`.

use furldb_codecs::json::canonical;
use proptest::collection::vec;
use proptest::prelude::*;
use serde_json::Value;

use crate::inputs::config;

fn values() -> impl Strategy<Value = Value> {
    let text = || prop_oneof!["[ab\"\\\\\n\0é😀]{0,10}", any::<String>()];
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<u64>().prop_map(Value::from),
        (-1.0..1.0, -30..12).prop_map(|(digits, exponent): (f64, i32)| (digits * 10f64.powi(exponent)).into()),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 40, 6, move |inner| {
        prop_oneof![
            vec(inner.clone(), 0..6).prop_map(Value::from),
            vec((text(), inner), 0..6).prop_map(|members| Value::Object(members.into_iter().collect())),
        ]
    })
}

proptest! {
    #![proptest_config(config(256))]

    #[test]
    fn every_spelling_gives_one_text_of_the_same_value(value in values()) {
        let text = canonical(&value.to_string()).unwrap();
        prop_assert_eq!(&serde_json::from_slice::<Value>(&text).unwrap(), &value);
        prop_assert_eq!(&canonical(&format!(" {value:#}\r\n")).unwrap(), &text);
        prop_assert_eq!(&canonical(str::from_utf8(&text).unwrap()).unwrap(), &text);
    }

    #[test]
    fn changed_text_is_taken_only_if_it_is_json(value in values(), at: prop::sample::Index, new in "[-\\]\\[{}:,\"\\\\0.u \t]{0,2}") {
        let mut text: Vec<char> = value.to_string().chars().collect();
        let at = at.index(text.len());
        text.splice(at..=at, new.chars());
        let text = String::from_iter(text);
        prop_assert_eq!(canonical(&text).is_ok(), serde_json::from_str::<Value>(&text).is_ok(), "{}", text);
    }
}
