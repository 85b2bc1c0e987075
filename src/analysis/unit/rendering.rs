//! Renders a template, unless nothing that it read has changed.

use std::sync::Arc;

use super::reader::Reader;
use crate::analysis::loaded::LoadedProject;
use crate::base::{ProjectPath, Result};
use crate::files::{Digest, Traced, Tracker};
use crate::project::{Renderer, is_debris};
use crate::template::{Program, Rendered, render_external, render_jinja};

/// It is in the key too, so releases that share a store never meet each other's renders.
const RENDER_VERSION: u32 = 4;

impl Reader<'_> {
    pub fn render(
        &self,
        source: &ProjectPath,
        target: &ProjectPath,
    ) -> Result<Arc<Traced<Rendered>>> {
        let LoadedProject {
            analyzer,
            project,
            cache,
            past,
            ..
        } = self.loaded;
        let files = self.disk.files();
        let hash = &analyzer.hash;
        let renderer = project
            .rendering(source.name())
            .and_then(|(_, renderer)| renderer);
        let settings = self.unit.map(|unit| &unit.settings);
        let env: Vec<_> = settings
            .iter()
            .flat_map(|settings| settings.environment.clone())
            .collect();
        let command = renderer
            .map(|renderer| renderer.command(project, self.disk, [source.as_str(), "", ""]));
        let variables = |renderer: &Renderer| {
            let of_unit = settings.iter().flat_map(|it| &it.env_inputs);
            let names = renderer.inputs.env_inputs.iter().chain(of_unit);
            Vec::from_iter(names.map(|name| (name.clone(), self.getenv(name))))
        };
        let key = hash.digest(&(
            source,
            command.transpose()?,
            renderer.map(|it| (&it.inputs, &env, variables(it))),
        ));
        let name_of = |bound: bool| format!("{}\0{target}\0{bound}", self.owner);
        let name = name_of(self.upstream.has_values());
        let holds = |known: &Arc<Traced<Rendered>>| known.value.still_holds(self, hash);
        let shared_key =
            |name: &String| hash.key("render", &(RENDER_VERSION, name, key, files.probe(source)));
        let local = |name: &String| analyzer.renders().get(name, key, files, hash).filter(holds);
        let shared = |name: &String| {
            let known: Traced<Rendered> = renderer
                .filter(|_| cache.is_shared())
                .and_then(|_| cache.get(&shared_key(name), RENDER_VERSION))?;
            Some(Arc::new(known)).filter(|known| known.trace.holds(files, hash) && holds(known))
        };
        // A program sees only what is known, so its result without other units' values may serve
        // with them too.
        let unbound = (renderer.is_some() && self.upstream.has_values()).then(|| name_of(false));
        let names = || unbound.iter().chain([&name]);
        let is_due = renderer.is_some()
            && analyzer.options.renders_again
            && !*past
            && self.loaded.rendered_anew.lock().insert(name_of(false));
        if !is_due && let Some(known) = names().find_map(local).or_else(|| names().find_map(shared))
        {
            self.absorb(&known);
            return Ok(known);
        }

        let tracker = Tracker::new(files, hash);
        let result = match renderer {
            None => render_jinja(source, target, &tracker, self, hash),
            Some(renderer) => {
                let scratch = analyzer.workdir.scratch();
                let program = Program {
                    project,
                    renderer,
                    env: &env,
                    scratch: &scratch,
                    run: &|call| self.loaded.host.render(call),
                };
                let is_product = |path: &ProjectPath| {
                    self.loaded.generated.maker(path).is_some() || is_debris(path.name())
                };
                render_external(&program, source, &tracker, self, hash, &is_product)
            }
        };
        let rendered = Arc::new(Traced {
            value: result.inspect_err(|_| self.disk.absorb(&tracker.trace()))?,
            trace: tracker.trace(),
        });
        self.rendered.set(self.rendered.get() + 1);
        self.absorb(&rendered);
        let may_be_decrypted = rendered.value.sensitive && self.loaded.host.has_decrypted();
        if renderer.is_some() && !rendered.trace.held_throughout(files, hash) {
            self.disk.distrust(source);
        } else if !*past && !may_be_decrypted {
            analyzer.renders().put(&name, key, rendered.clone());
            if renderer.is_some() && cache.is_shared() {
                cache.put(&shared_key(&name), RENDER_VERSION, &*rendered);
            }
        }
        Ok(rendered)
    }

    fn absorb(&self, rendered: &Traced<Rendered>) {
        self.disk.absorb(&rendered.trace);
        self.mask.add_all(&rendered.value.derived_secrets);
        // A program's neighbours count only as they are: it would otherwise depend on every output
        // beside it.
        let is_from_program = rendered.value.origin(1).is_none();
        if is_from_program {
            return;
        }
        for dir in rendered.trace.listed() {
            let inside = self.loaded.generated.matching(&dir.join("*"));
            self.generated.borrow_mut().extend(inside);
        }
    }

    /// Stands for all that a draft came from.
    pub fn lineage(&self, draft: &Traced<Rendered>) -> Digest {
        Digest::of_value(&(&draft.trace, draft.value.answers()))
    }
}
