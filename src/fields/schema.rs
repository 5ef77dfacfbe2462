//! Whether a pattern can select anything in a kind, going by the API server's OpenAPI document.

use std::collections::BTreeMap;

use serde::{Deserialize, de::IgnoredAny};

use super::{PathPattern, pattern::Part};
use crate::text::nearest;

/// The OpenAPI v3 document of one API version, without its descriptions.
#[derive(Deserialize)]
pub struct Schemas {
    components: Components,
}

#[derive(Deserialize)]
struct Components {
    schemas: BTreeMap<String, Schema>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Schema {
    #[serde(rename = "type")]
    type_name: String,
    #[serde(rename = "$ref")]
    reference: String,
    all_of: Vec<Self>,
    properties: BTreeMap<String, Self>,
    additional_properties: Option<Box<Others>>,
    items: Option<Box<Self>>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    takes_anything: bool,
    #[serde(rename = "x-kubernetes-group-version-kind")]
    kinds: Vec<KindName>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Others {
    Of(Schema),
    Any(IgnoredAny),
}

#[derive(Deserialize)]
struct KindName {
    kind: String,
}

impl Schemas {
    /// Why `pattern` selects nothing in `kind`. Nothing if it may, or if the kind has no schema.
    pub fn rules_out(&self, kind: &str, pattern: &PathPattern) -> Option<String> {
        let root = self.components.schemas.values().find(|schema| schema.kinds.iter().any(|it| it.kind == kind))?;
        self.follow(root, &pattern.parts).err()
    }

    fn follow(&self, schema: &Schema, parts: &[Part]) -> Result<(), String> {
        let Some(((part, rest), schema)) = parts.split_first().zip(self.resolve(schema)) else { return Ok(()) };
        let is_untyped = schema.properties.is_empty() && matches!(&*schema.type_name, "" | "object");
        let Part::Name { name, with_the_rest } = part else {
            return match &schema.items {
                Some(item) => self.follow(item, rest),
                None if schema.type_name.is_empty() => Ok(()),
                None => Err("it selects an item of what is no list".into()),
            };
        };
        let mut fault = None;
        for (_, member) in schema.properties.iter().filter(|(key, _)| name.matches(key)) {
            let Err(cause) = self.follow(member, rest) else { return Ok(()) };
            fault = Some(cause);
        }
        let has_dotted_key = with_the_rest.iter().any(|key| schema.properties.keys().any(|known| key.matches(known)));
        match (fault, schema.additional_properties.as_deref()) {
            _ if has_dotted_key => Ok(()),
            (Some(fault), _) => Err(fault),
            (None, Some(Others::Of(value))) if with_the_rest.is_none() => self.follow(value, rest),
            (None, Some(_)) => Ok(()),
            (None, None) if schema.takes_anything || is_untyped => Ok(()),
            (None, None) if schema.items.is_some() => Err(format!("a list comes before `{name}`; write [*] after it")),
            (None, None) => {
                let guess = nearest(name.as_str(), schema.properties.keys().map(String::as_str));
                let advice = guess.map(|guess| format!("; did you mean `{guess}`?")).unwrap_or_default();
                Err(format!("there is no `{name}` at that place{advice}"))
            }
        }
    }

    /// A field with a description wraps its reference in `allOf`.
    fn resolve<'s>(&'s self, schema: &'s Schema) -> Option<&'s Schema> {
        let wrapped = schema.all_of.first().filter(|it| !it.reference.is_empty()).unwrap_or(schema);
        match wrapped.reference.rsplit_once('/') {
            Some((_, name)) => self.components.schemas.get(name),
            None => Some(schema),
        }
    }
}
