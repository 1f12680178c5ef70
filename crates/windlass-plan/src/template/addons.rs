//! A template's add-ons. Each is one Addon that selects all its clusters, and so has waves of its own.

use windlass_api::objects::{Addon, ClusterTemplate, Judged, Object, TEMPLATE};
use windlass_api::{Code, Meta, Reason};

use crate::engine::Pass;
use crate::facts::View;
use crate::wait::Wait;

pub(super) fn is_of(addon: &Addon, template: &ClusterTemplate) -> bool {
    let label = addon
        .metadata
        .labels
        .as_ref()
        .and_then(|all| all.get(TEMPLATE));
    label == template.metadata.name.as_ref()
        && addon.metadata.namespace == template.metadata.namespace
}

pub(super) fn present<'w>(view: &View<'w>, template: &ClusterTemplate) -> Vec<&'w Addon> {
    let named = view
        .objects
        .addons
        .find(&crate::world::Index::OfTemplate(template.key()));
    named.iter().collect()
}

pub(super) fn keep(pass: &mut Pass, template: &ClusterTemplate) -> Vec<Wait> {
    let view = pass.view;
    let mut waits = Vec::new();
    let mut names = Vec::new();
    for (_, wanted) in template.addons() {
        let Ok(Object::Addon(mut wanted)) = wanted else {
            continue;
        };
        names.push(wanted.name());
        match view.objects.addons.get(&wanted.key()) {
            None => {
                waits.push(Wait::on(&*wanted));
                wanted.metadata.labels =
                    Some([(TEMPLATE.into(), template.name().to_string())].into());
                pass.create(template.id(), *wanted);
            }
            Some(addon) if is_of(addon, template) => {
                if pass.update(addon, |next| next.spec = wanted.spec) || !addon.is_ready() {
                    waits.push(Wait::on(addon));
                }
            }
            Some(other) => {
                let cause = format!(
                    "{} is in the way: it is not this template's",
                    other.subject()
                );
                waits.push(Wait::new(Code::TemplateUnfit).cause(cause));
            }
        }
    }
    for dropped in present(view, template) {
        if !names.contains(&dropped.name()) {
            pass.delete(dropped, Reason::Superseded);
            waits.push(Wait::on(dropped));
        }
    }
    waits
}
