//! Taking a change to a template into an object that its user may have edited too. The user's own values stay.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};
use windlass_api::objects::Object;
use windlass_api::{Code, Flaw};

use crate::wait::{Step, Wait};

fn spec_of(object: &Object) -> Value {
    json!(object)["spec"].take()
}

/// `present`, with the value of `wanted` in each field that still has the value of one of the `earlier` ones.
pub(super) fn merged(present: &Object, earlier: &[Object], wanted: &Object) -> Step<Object> {
    let earlier = Vec::from_iter(earlier.iter().map(spec_of));
    let earlier = Vec::from_iter(earlier.iter().map(Some));
    let mut whole = json!(present);
    whole["spec"] = json!(merge(whole.get("spec"), &earlier, Some(&spec_of(wanted))));
    let next = Object::from_json(present.subject().kind, &whole).map_err(|error| {
        let flaw = Flaw::new(error.path().to_string(), error.inner().to_string(), "");
        unfit(present, flaw)
    })?;
    let flaw = next.flaws().into_iter().next();
    flaw.map_or(Ok(next), |flaw| Err(unfit(present, flaw)))
}

pub(super) fn unfit(object: &Object, Flaw { field, problem, .. }: Flaw) -> Wait {
    let subject = object.subject();
    let cause = format!("with its template, {subject} would not be valid: {field}: {problem}");
    Wait::new(Code::TemplateUnfit).cause(cause)
}

/// An absent field counts as a value. A list is one value, and so is the choice of where hosts come from.
fn merge(
    present: Option<&Value>,
    earlier: &[Option<&Value>],
    wanted: Option<&Value>,
) -> Option<Value> {
    if earlier.contains(&present) {
        return wanted.cloned();
    }
    let Some(Value::Object(own)) = present else {
        return present.cloned();
    };
    let new = wanted.and_then(Value::as_object);
    let keys = BTreeSet::from_iter(own.keys().chain(new.into_iter().flat_map(Map::keys)));
    let mut fields = Map::new();
    for key in keys {
        let earlier = Vec::from_iter(earlier.iter().map(|old| (*old)?.get(key)));
        let mut value = merge(own.get(key), &earlier, new.and_then(|new| new.get(key)));
        let sources = value.as_ref().and_then(Value::as_object).map(Map::len);
        if key == "hosts" && sources.is_some_and(|sources| sources != 1) {
            value = own.get(key).cloned();
        }
        fields.extend(value.map(|value| (key.clone(), value)));
    }
    Some(fields.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(present: Value, old: Value, new: Value) -> Value {
        merge(Some(&present), &[Some(&old)], Some(&new)).unwrap()
    }

    #[test]
    fn template_changes_only_the_fields_that_its_user_has_left_alone() {
        assert_eq!(
            after(
                json!({"replicas": 7, "release": "a", "sleep": {"afterSeconds": 1, "requested": "now"}}),
                json!({"replicas": 2, "release": "a", "sleep": {"afterSeconds": 1}}),
                json!({"replicas": 3, "release": "b", "maxSurge": 1}),
            ),
            json!({"replicas": 7, "release": "b", "maxSurge": 1, "sleep": {"requested": "now"}})
        );
    }

    #[test]
    fn two_sources_of_hosts_are_never_mixed() {
        let own = json!({"hosts": {"selector": {}}});
        let from_template = json!({"hosts": {"sandbox": {}}});
        assert_eq!(after(own.clone(), json!({"hosts": {}}), from_template), own);
    }
}
