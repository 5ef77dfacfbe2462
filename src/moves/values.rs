//! Finds where a release's values have a value of its manifest. A template can do anything, so this only names a place that has
//! both that value and a fitting name.

use serde_json::Value;

use crate::fields::{Path, Step};

/// As `--set` spells it. Nothing unless one place fits better than all others.
pub fn place_of(values: &Value, field: &Path, wanted: &Value) -> Option<String> {
    let names: Vec<String> = field.steps().iter().rev().filter_map(name_of).collect();
    let mut places = Vec::new();
    collect(values, &mut Vec::new(), &mut |place, value| {
        let fit = fit(place, &names);
        if fit > 0 && as_text(value).is_some() && as_text(value) == as_text(wanted) {
            places.push((fit, place.iter().map(|name| name.replace('.', "\\.")).collect::<Vec<_>>().join(".")));
        }
    });
    places.sort();
    let (best, place) = places.pop()?;
    places.last().is_none_or(|(second, _)| *second < best).then_some(place)
}

fn name_of(step: &Step) -> Option<String> {
    step.name().map(str::to_lowercase)
}

/// A manifest can quote a number of the values.
fn as_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

fn collect<'v>(value: &'v Value, place: &mut Vec<&'v str>, found: &mut impl FnMut(&[&str], &Value)) {
    found(place, value);
    for (name, member) in value.as_object().into_iter().flatten() {
        place.push(name);
        collect(member, place, found);
        place.pop();
    }
}

/// How many names agree, from the end. `names` are the field's, the last first.
fn fit(place: &[&str], names: &[String]) -> usize {
    let agree = |(own, name): &(&&str, &String)| {
        own.to_lowercase() == **name || (**own == "replicaCount" && *name == "replicas")
    };
    place.iter().rev().zip(names).take_while(agree).count()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_place_needs_the_value_a_fitting_name_and_no_rival() {
        let limits = json!({"limits": {"memory": "1Gi"}, "requests": {"memory": "1Gi"}});
        let values = json!({"replicaCount": 2, "retries": 2, "app": {"resources": limits}, "a": {"port": 80}, "b": {"port": 80}});
        let place = |names: &[&'static str], wanted| place_of(&values, &Path::of(names), &wanted);
        assert_eq!(place(&["spec", "replicas"], json!(2)).as_deref(), Some("replicaCount"));
        assert_eq!(
            place(&["resources", "limits", "memory"], json!("1Gi")).as_deref(),
            Some("app.resources.limits.memory")
        );
        assert_eq!(place(&["spec", "replicas"], json!(3)), None);
        assert_eq!(place(&["spec", "port"], json!(80)), None);
    }
}
