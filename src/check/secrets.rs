//! Secrets that are written into the code, or that lose their sensitivity between units.

use std::collections::BTreeMap;

use super::Finding;
use super::origin::AtOrigin;
use crate::analysis::{Examined, Graph, Link, Origin, flatten};
use crate::base::Diagnostic;
use crate::files::Tree;
use crate::graph::NodeId;
use crate::lang::{Assignment, Given};
use crate::state::{Backend, BackendKind};

pub fn check(graph: &Graph, unit: NodeId, examined: &Examined) -> Vec<Finding> {
    [
        in_backend(graph, examined).into_iter().collect(),
        in_variables(graph, examined),
        in_remote_states(graph, unit),
    ]
    .concat()
}

fn in_backend(graph: &Graph, examined: &Examined) -> Option<Finding> {
    let block = examined.survey.backend.as_ref()?;
    let backend = Backend {
        kind: block.kind.as_str().into(),
        settings: flatten(&block.values),
    };
    let body = examined.deployment.root().module().backend()?.body.clone();
    backend.secret_names().into_iter().find_map(|name| {
        let setting = backend
            .settings
            .get_key_value(name)
            .map(|(name, value)| (name.clone(), value.clone()));
        let secrets = Backend {
            kind: block.kind.as_str().into(),
            settings: setting.into_iter().collect(),
        }
        .secrets();
        let attribute = body.attribute(name.split('.').next()?);
        let place = examined
            .detail
            .origin(attribute.map_or_else(|| block.place.clone(), |it| it.place()));
        // A template may take it from the environment, and the gcs backend takes a key file's path.
        let text = graph.files.read(&place.file).ok()?;
        let is_written = |secret: &String| {
            let line = secret
                .lines()
                .map(str::trim)
                .max_by_key(|line| line.len())
                .unwrap_or_default();
            !line.is_empty()
                && !secret.ends_with(".json")
                && String::from_utf8_lossy(&text).contains(line)
        };
        secrets.iter().any(is_written).then(|| {
            let diagnostic =
                Diagnostic::new(format!("the backend's `{name}` holds a credential")).at(place);
            Finding::new(
                "backend_credential",
                diagnostic.hint("pass it in the environment, with `credentials`"),
            )
        })
    })
}

fn in_variables(graph: &Graph, examined: &Examined) -> Vec<Finding> {
    let is_secret = |origin: Origin,
                     Assignment {
                         given,
                         source,
                         place,
                         ..
                     }: &Assignment| match (origin, given) {
        (Origin::Environment, _) => examined.unit.settings.credentials.contains_key(source),
        (_, Given::Text(_)) => false,
        (_, Given::Value(value)) => {
            // A template gives text, which keeps no mark.
            let is_rendered = place
                .as_ref()
                .is_some_and(|it| graph.project().rendering(it.file.name()).is_some());
            value.is_sensitive()
                || is_rendered && examined.detail.mask.text(&value.to_hcl()) != value.to_hcl()
        }
    };
    let root = examined.deployment.root();
    let winners: BTreeMap<_, _> = examined
        .assignments
        .iter()
        .map(|(origin, it)| (&it.name, (*origin, it)))
        .collect();
    let hit = |(name, (origin, assignment)): (&String, (Origin, &Assignment))| {
        let variable = root
            .module()
            .variables
            .get(name)
            .filter(|it| !it.sensitive && !it.ephemeral)?;
        is_secret(origin, assignment).then(|| {
            let message = format!(
                "variable `{name}` gets a secret from {} and is not sensitive",
                assignment.source
            );
            let diagnostic = Diagnostic::new(message)
                .at(variable.place())
                .hint("add `sensitive = true`");
            Finding::new("secret_in_plain_variable", diagnostic).at_origin(examined)
        })
    };
    winners.into_iter().filter_map(hit).collect()
}

fn in_remote_states(graph: &Graph, unit: NodeId) -> Vec<Finding> {
    let mut found = Vec::new();
    // `tfe_outputs` keeps its values sensitive.
    for remote in graph
        .summary(unit)
        .upstream
        .remotes
        .iter()
        .filter(|remote| remote.backend.kind != BackendKind::TfeOutputs)
    {
        let Link::Matched(owner) = graph.link(unit, remote) else {
            continue;
        };
        let used = remote.outputs.iter().flatten();
        for name in used.filter(|name| {
            graph
                .summary(owner)
                .declared
                .sensitive_outputs
                .contains(name)
        }) {
            let stack = &graph.unit(owner).stack;
            let message = format!(
                "the sensitive output `{name}` of `{stack}` is plain text in a remote state"
            );
            let hint = "pass it through `inputs` to a sensitive variable";
            found.push(Finding::new(
                "secret_in_remote_state",
                Diagnostic::new(message).at(remote.place.clone()).hint(hint),
            ));
        }
    }
    found
}
