//! What a command line asks for, and the walls that this puts around a run.

use std::collections::BTreeSet;

use crate::analysis::{Graph, Node};
use crate::base::{ProjectPath, Result};
use crate::graph::NodeId;
use crate::project::{EnvFilter, Selector, UnitSpec};

#[derive(Clone)]
pub struct Request {
    pub selectors: Vec<String>,
    pub exclude: Vec<String>,
    pub envs: Vec<String>,
    /// Where paths start.
    pub from: ProjectPath,
    pub since: Option<String>,
    /// What messages call `since`, where that is a commit's id.
    pub since_name: Option<String>,
    /// Only this stage's units. Those of the others lie beyond a wall.
    pub stage: Option<String>,
    /// Further commits to compare with, the newest first: those of which the stage may have applied something.
    pub earlier: Vec<String>,
    /// The commits that the stage has passed over, the newest first. Another stage or a person may have applied
    /// them, so they select; they are no part of the past.
    pub passed: Vec<String>,
    /// The ids of the units that count as affected, whatever the commits show.
    pub owed: BTreeSet<String>,
    /// The commits tell only of the past, and a unit that equals them all is selected too.
    pub takes_unaffected: bool,
    pub dependents: bool,
    pub dependencies: bool,
    /// The units that were removed since `since` are to be destroyed.
    pub destroy_removed: bool,
    /// No other unit is suggested for a mistyped one, which must not be destroyed in its place.
    pub destroys: bool,
    /// The command changes states, so it takes nothing from beyond its walls.
    pub writes: bool,
    /// With a reviewed report, the units for which that shows changes or has no plan.
    pub pending: Option<BTreeSet<String>>,
}

impl Request {
    /// For all that lies under a directory, without what it needs.
    pub fn under(from: ProjectPath) -> Request {
        Request {
            selectors: Vec::new(),
            exclude: Vec::new(),
            envs: Vec::new(),
            from,
            since: None,
            since_name: None,
            stage: None,
            earlier: Vec::new(),
            passed: Vec::new(),
            owed: BTreeSet::new(),
            takes_unaffected: false,
            dependents: false,
            dependencies: false,
            destroy_removed: false,
            destroys: false,
            writes: false,
            pending: None,
        }
    }
}

/// A request with its words parsed.
pub struct Scope<'r> {
    request: &'r Request,
    graph: &'r Graph<'r>,
    selectors: Vec<Selector>,
    exclude: Vec<Selector>,
    pub envs: EnvFilter,
}

impl<'r> Scope<'r> {
    pub fn new(graph: &'r Graph<'r>, request: &'r Request) -> Result<Scope<'r>> {
        let project = graph.project();
        let parse = |text: &String| {
            let selector = Selector::new(text, &request.from)?;
            if graph
                .nodes()
                .any(|node| matches(&selector, graph.node(node)))
            {
                return Ok(selector);
            }
            Err(selector.matches_nothing(if request.destroys {
                &[]
            } else {
                &project.units
            }))
        };
        Ok(Scope {
            request,
            graph,
            envs: EnvFilter::new(&request.envs, &project.envs)?,
            selectors: request.selectors.iter().map(parse).collect::<Result<_>>()?,
            exclude: request.exclude.iter().map(parse).collect::<Result<_>>()?,
        })
    }

    fn names(&self, unit: &UnitSpec) -> bool {
        self.selectors.iter().any(|selector| selector.names(unit))
    }

    pub fn asks_for(&self, node: Node) -> bool {
        match node {
            Node::Task(_) | Node::Template(_) if self.request.stage.is_some() => false,
            _ if !self.selectors.is_empty() => self.selectors.iter().any(|it| matches(it, node)),
            _ if self.request.from.is_root() => true,
            Node::Unit(unit) => unit.home.under(&self.request.from).is_some(),
            _ => false,
        }
    }

    /// A unit in no env may be any env's, such as one that has `prod` in its path.
    pub fn is_in_env(&self, node: Node) -> bool {
        match node {
            Node::Unit(unit) if unit.env.is_none() && self.request.writes => {
                self.request.envs.is_empty() || self.names(unit)
            }
            _ => self.envs.admits(node.env()),
        }
    }

    fn excludes(&self, node: Node) -> bool {
        !self.is_in_stage(node) || self.exclude.iter().any(|selector| matches(selector, node))
    }

    pub fn is_in_stage(&self, node: Node) -> bool {
        match (node, &self.request.stage) {
            (Node::Unit(unit), Some(stage)) => {
                self.graph.project().stages_of(unit).first() == Some(&stage.as_str())
            }
            _ => true,
        }
    }

    /// Whether a node may be in the run at all.
    pub fn allows(&self, node: NodeId) -> bool {
        let node = self.graph.node(node);
        let is_manual =
            matches!(node, Node::Unit(unit) if unit.settings.manual && !self.names(unit));
        !is_manual && !self.excludes(node)
    }

    /// Whether a node joins the run where another needs it. The files that one reads are always made.
    pub fn takes_along(&self, need: NodeId) -> bool {
        let node = self.graph.node(need);
        let Node::Unit(unit) = node else {
            return self.allows(need);
        };
        let is_beyond_a_wall = !self.envs.admits(node.env())
            || unit.settings.must_be_asked_for && !self.asks_for(node);
        self.request.dependencies && self.allows(need) && !(self.request.writes && is_beyond_a_wall)
    }

    /// Whether it would select a unit that is gone.
    pub fn covers(&self, unit: &UnitSpec) -> bool {
        let node = Node::Unit(unit);
        self.asks_for(node) && self.is_in_env(node) && !self.excludes(node)
    }

    /// The same for one of which only the id is known.
    pub fn covers_id(&self, id: &str) -> bool {
        let (stack, env) = id
            .rsplit_once('@')
            .map_or((id, None), |(stack, env)| (stack, Some(env)));
        let known = self
            .graph
            .project()
            .envs
            .iter()
            .find(|it| Some(it.name.as_str()) == env);
        self.covers(&UnitSpec::new(
            stack.to_owned(),
            ProjectPath::new(stack),
            known.cloned(),
        ))
    }
}

fn matches(selector: &Selector, node: Node) -> bool {
    match node {
        Node::Unit(unit) => selector.matches(unit),
        Node::Task(task) => {
            let nowhere = ProjectPath::new("..");
            let mut outputs = task.outputs.iter().chain([&nowhere]);
            selector.is_family(&task.id)
                || outputs.any(|output| selector.matches_named(&task.id, output))
        }
        Node::Template(template) => {
            selector.is_family(&template.id)
                || selector.matches_named(&template.id, &template.output)
        }
    }
}
