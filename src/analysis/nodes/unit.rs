//! The one walk over a unit: render, bind variables, evaluate, and list every input.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::health::{Evidence, health};
use crate::analysis::inputs::{
    Collected, Packages, check_offline, collect, generated_reads, install,
};
use crate::analysis::loaded::LoadedProject;
use crate::analysis::summary::{
    Content, Detail, Inputs, Remote, Storage, Summary, Upstream, UpstreamReads,
};
use crate::analysis::unit::{
    Origin, Reader, States, View, Walk, check_links, check_paths, check_unedited, declared,
    evaluate, is_engine_file, is_secret_by_name, output_types, preset_environment,
};
use crate::base::{Place, ProjectPath};
use crate::files::{Digest, Files, Packed, Trace, Traced, Tracker, Tree};
use crate::graph::NodeId;
use crate::lang::{Assignment, Deployment, Finding, Flavor, Module, SecretPlaces, Survey, Value};
use crate::project::{Hook, UnitSpec};
use crate::sources::InStore;
use crate::state::Located;

pub struct Analysis {
    pub summary: Arc<Traced<Summary>>,
    pub detail: Detail,
}

/// A unit at the moment at which all of it is evaluated.
pub struct Examined<'a> {
    pub unit: &'a UnitSpec,
    pub deployment: &'a Deployment<'a>,
    /// The same, but that defaults and the workspace are unknown where they may be set out of
    /// tfgraph's sight.
    pub certain: &'a Deployment<'a>,
    pub survey: &'a Survey,
    /// Lowest precedence first.
    pub assignments: &'a [(Origin, Assignment)],
    pub summary: &'a Summary,
    pub detail: &'a Detail,
    /// The files as the engine sees them.
    pub tree: &'a dyn Tree,
    /// What its front end has to say in `check`.
    pub advice: &'a [Finding],
}

impl Examined<'_> {
    /// Where a secret can show in the unit's plan. `secret_outputs` gives the names of the sensitive
    /// outputs of the remote state with that address. `files` are generated ones that hold a secret.
    pub fn secret_places(
        &self,
        secret_outputs: &dyn Fn(&str) -> BTreeSet<String>,
        files: BTreeSet<ProjectPath>,
    ) -> SecretPlaces {
        let settings = &self.unit.settings;
        let mut variables = BTreeSet::new();
        let health = &self.summary.health;
        // Nothing then says which variables an encrypted file sets.
        let is_in_doubt = !self.summary.inputs.encrypted.is_empty()
            && (health.waiting || !health.errors.is_empty());
        for (name, binding) in &self.detail.bindings {
            let is_credential = settings.credentials.contains_key(&binding.source);
            let may_be_printed = !settings.credentials_command.is_empty()
                && binding.value.is_unknown()
                && binding.given.is_none();
            let has_lost_mark = binding
                .given
                .as_ref()
                .is_some_and(|given| self.has_lost_mark(name, given));
            let may_be_lacking =
                self.summary.declared.has_failed_near_a_secret && binding.value.is_unknown();
            if is_credential
                || may_be_lacking
                || is_secret_by_name(name, binding)
                || may_be_printed
                || has_lost_mark
                || is_in_doubt
            {
                variables.insert(name.clone());
            }
        }
        variables.extend(self.variables_from(&files));
        let addresses = self.survey.remote_states.iter().map(|read| &read.address);
        let outputs = addresses.map(|address| (address.clone(), secret_outputs(address)));
        self.deployment.secret_places(
            &variables,
            outputs.collect(),
            self.secret_lines(),
            files,
            &self.detail.mask,
        )
    }

    /// Those that get their values in one of these files.
    fn variables_from(&self, files: &BTreeSet<ProjectPath>) -> impl Iterator<Item = String> {
        let bindings = self.detail.bindings.iter();
        bindings
            .filter(|(_, binding)| files.iter().any(|file| binding.is_from(file)))
            .map(|(name, _)| name.clone())
    }

    /// Generated code is text, which keeps no mark.
    fn secret_lines(&self) -> Vec<Place> {
        let mut places = Vec::new();
        for (path, content) in &self.detail.files {
            if let Content::Rendered(rendered) = content
                && rendered.value.sensitive
            {
                let numbers = rendered.value.secret_lines(&self.detail.mask).into_iter();
                places.extend(numbers.map(|number| Place::line(path.clone(), number)));
            }
        }
        places
    }

    /// Whether a secret has come to a variable as text: in the environment, an argument or a file.
    fn has_lost_mark(&self, name: &str, given: &Value) -> bool {
        let Some((origin, winner)) = self.assignments.iter().rfind(|(_, it)| it.name == name)
        else {
            return false;
        };
        let is_generated = |place: &Place| {
            let is_given_whole = |content: &Content| matches!(content, Content::Rendered(it) if it.value.sensitive && it.value.origin(1).is_some_and(|at| at.file == place.file));
            self.summary.inputs.templates.contains(&place.file)
                || self.detail.files.values().any(is_given_whole)
        };
        let was_text = match origin {
            Origin::Environment | Origin::Argument => true,
            Origin::Automatic | Origin::Layer => winner.place.as_ref().is_some_and(is_generated),
            Origin::Preset | Origin::Null | Origin::Input => false,
        };
        was_text && !given.is_sensitive() && self.detail.mask.finds(&given.to_hcl())
    }
}

impl LoadedProject<'_> {
    /// Analyses a unit anew. `examine` gets to see it whole.
    pub fn analyze<T>(
        &self,
        node: NodeId,
        files: &Files,
        flavor: Flavor,
        upstream: &dyn Upstream,
        examine: impl FnOnce(&Examined) -> T,
    ) -> (Analysis, T) {
        self.analyze_spec(&self.project.units[node], files, flavor, upstream, examine)
    }

    /// The same for a spec that may be no node of the graph.
    pub fn analyze_spec<T>(
        &self,
        unit: &UnitSpec,
        files: &Files,
        flavor: Flavor,
        upstream: &dyn Upstream,
        examine: impl FnOnce(&Examined) -> T,
    ) -> (Analysis, T) {
        let disk = Tracker::new(files, &self.analyzer.hash);
        let reader = Reader::new(
            self,
            &disk,
            unit.id.as_str(),
            Some(unit),
            unit.env.as_deref(),
            upstream,
        );
        let (late, late_error) = evaluate(unit, &reader);
        let late_trace = late.tokens.map(|_| disk.trace());
        let mut view = View::new(self, unit, &reader, &late);
        let first_error = match unit.unseen {
            Some(_) => late_error.or(unit.fault.clone()),
            None => unit.fault.clone().or(late_error),
        };
        let mut errors = Vec::from_iter(first_error);
        errors.extend(view.lay().err());
        let walk = Walk::start(&view, flavor, errors, late_trace.as_ref());

        let packages = Packages::new(&view, flavor);
        let deployment = walk.deployment().within(&packages);
        let survey = deployment.survey();
        let modules = deployment.modules();
        let partial = walk.is_partial(&modules);
        let mirrored = is_mirrored(&view);
        let states = States::find(&walk, &survey, &modules, mirrored);
        let mut collected = collect(&walk, &survey, &modules, &states, mirrored);
        let install = install(&packages, &survey, &mut collected);
        walk.errors.or_default(check_offline(&view, &install));
        walk.errors.or_default(check_paths(&view, &survey));
        if unit.mount().is_some() {
            walk.errors.or_default(check_unedited(&view));
            walk.errors.or_default(check_links(&view, &disk.trace()));
        }

        // Values and the workspace may be set where tfgraph cannot see them.
        let set_elsewhere = view.late.hooks.iter().any(Hook::precedes_plans)
            || states.own.backend.runs_remotely()
            || states.own.located == Located::NeedsWorkspace;
        let is_given = |name: &str| walk.root.bindings[name].given.is_some();
        let doubting = set_elsewhere
            .then(|| deployment.knowing_only(is_given, states.own.workspace.is_some()));
        let certain = doubting.as_ref().unwrap_or(&deployment);
        let evidence = Evidence {
            survey: &survey,
            modules: &modules,
            collected: &collected,
            certain,
            partial,
            mirrored,
            set_elsewhere,
        };
        let health = health(&walk, &evidence);

        let state_links = state_links(&view, &states);
        let trace = disk.trace();
        let summary = Summary {
            inputs: summarize_inputs(&walk, &survey, &modules, &collected, &trace),
            declared: Packed::new(&declared(&walk, &survey, &modules, partial)),
            upstream: UpstreamReads {
                uses: reader.uses.take(),
                remotes: states.remotes,
            },
            state: states.own,
            health,
            install,
            mirrored,
        };
        let links = survey.calls.iter().filter_map(|call| call.local.clone());
        let generates = unit.settings.generates.iter().map(|glob| {
            let in_home = glob.under(&unit.home);
            in_home.map_or_else(|| glob.clone(), |rest| unit.source.join(rest))
        });
        // A mirror must not load code that its engine has left.
        let redirected = survey
            .redirected
            .iter()
            .filter(|it| !is_engine_file(it.name()));
        let products = survey
            .products
            .iter()
            .chain(redirected)
            .cloned()
            .chain(generates);
        let traces = late_trace
            .iter()
            .chain([&walk.wiring.trace])
            .filter(|_| walk.wiring.digest.is_some());
        let read = traces.clone().flat_map(Trace::paths);
        let detail = Detail {
            ingredient_files: read
                .filter(|path| !late.evaluated.contains(*path))
                .cloned()
                .collect(),
            ingredient_variables: traces.flat_map(Trace::variables).collect(),
            files: collected.files,
            observed: collected.observed,
            targets: collected.targets,
            links: links
                .filter(|(written, real)| written != real && !real.is_fetched())
                .collect(),
            products: products.filter(|path| !path.is_fetched()).collect(),
            state_links,
            passed: walk.root.passed(partial),
            ephemeral: summary.declared.ephemeral.iter().cloned().collect(),
            bindings: walk.root.bindings.clone(),
            output_types: output_types(&deployment),
            ingredients: walk.wiring.ingredients.clone(),
            storage: states.storage,
            remotes: states.remote_storage,
            plan_args: walk.arguments.plan_args.clone(),
            cli_args: walk.arguments.cli_args.clone(),
            presets: preset_environment(&view),
            hooks: late.hooks.clone(),
            uses_place: survey.uses_place.clone().map(|place| view.origin(place)),
            mask: reader.mask.clone(),
        };
        let result = examine(&Examined {
            unit,
            deployment: &deployment,
            certain,
            survey: &survey,
            assignments: &walk.root.assignments,
            summary: &summary,
            detail: &detail,
            tree: &view,
            advice: &late.advice,
        });
        let summary = Arc::new(Traced {
            value: summary,
            trace,
        });
        (Analysis { summary, detail }, result)
    }
}

/// The path of a local state starts at the unit's home, and the engine starts it at the source.
fn state_links(view: &View, states: &States) -> Vec<(ProjectPath, ProjectPath)> {
    let local_path = |located: &Located| match located {
        Located::At(address) => address.local_path().cloned(),
        _ => None,
    };
    let link = |(remote, storage): (&Remote, &Storage)| {
        let state = local_path(&remote.located)?;
        Some((
            local_path(&storage.locate_from(view, &view.unit.source))?,
            state,
        ))
    };
    let remotes = states.remotes.iter().zip(&states.remote_storage);
    remotes.filter_map(link).collect()
}

/// To be asked once every template has been rendered.
fn is_mirrored(view: &View) -> bool {
    let unit = view.unit;
    let shares_code = unit.env.is_some() || unit.each.is_some() || !unit.alone;
    shares_code
        || view.loaded.past
        || unit.source != unit.home
        || unit.settings.isolate
        || !unit.settings.overlay.is_empty()
        || !view.templates().is_empty()
}

fn summarize_inputs(
    walk: &Walk,
    survey: &Survey,
    modules: &[Arc<Module>],
    collected: &Collected,
    trace: &Trace,
) -> Inputs {
    let View { loaded, reader, .. } = *walk.view;
    let parts = Packed::new(&collected.parts);
    let drafts = walk.view.drafts();
    let lineages: Vec<_> = drafts.iter().map(|draft| reader.lineage(draft)).collect();
    let mut generated = generated_reads(walk.view, survey, modules, trace);
    generated.extend(collected.generated.iter().cloned());
    let dirs = modules
        .iter()
        .skip(1)
        .map(|module| walk.view.mounts.in_project(&module.dir));
    let dirs = dirs.filter(|dir| !dir.is_fetched());
    let encrypted = reader.encrypted.borrow().clone();
    let templates = walk.view.templates();
    let uses_project = !templates.is_empty() || reader.uses_project.get();
    let mut possible_files = walk.wiring.possible_files.clone();
    possible_files.extend(walk.view.late.possible_files.iter().cloned());
    if survey.has_unknown_directory || drafts.iter().any(|it| it.value.reads_unknown_file) {
        possible_files.insert(crate::lang::any_file());
    }
    Inputs {
        digest: parts.digest(),
        parts,
        configuration: collected.configuration,
        wiring: Digest::of_value(&(walk.wiring.digest, lineages, &encrypted)),
        possible_files,
        rendered_from: walk.view.rendered_from(),
        reads: Digest::of_value(trace),
        project: uses_project.then_some(loaded.project.digest),
        reports: loaded.reports_in(trace),
        is_fleeting: collected.names_secret || walk.view.late.is_fleeting,
        generated,
        modules: dirs.flat_map(|dir| walk.view.mounts.places(&dir)).collect(),
        encrypted: encrypted.into_keys().collect(),
        templates,
        data_sources: survey.data_sources.clone(),
    }
}
