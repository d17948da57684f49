//! Puts each local function's body in place of its calls, and gives every tensor a name that no other has.

use anyhow::{Result, ensure};
use convict_core::onnx::proto::{Attribute, Function, Graph, Node};
use std::collections::{HashMap, HashSet};

/// With its functions inlined, a model may have so many nodes. Functions may call each other so deeply.
const MOST_NODES: usize = 100_000;
const DEEPEST: usize = 32;

/// What the names in one graph, or in one call of a function, stand for.
#[derive(Clone, Default)]
pub struct Scope {
    names: HashMap<String, String>,
    attributes: Vec<Attribute>,
    /// It starts the names of the nodes.
    prefix: String,
    depth: usize,
}

impl Scope {
    pub fn resolve(&self, name: &str) -> String {
        self.names.get(name).map_or(name, |own| own).into()
    }
}

pub struct Inliner<'a> {
    functions: HashMap<[&'a str; 3], &'a Function>,
    called: HashSet<[&'a str; 3]>,
    taken: HashSet<String>,
    nodes: usize,
}

/// A name that is not UTF-8 cannot be passed to a runtime's API.
pub fn is_plain(name: &str) -> bool {
    !name.contains([char::REPLACEMENT_CHARACTER, '\0'])
}

/// The tensors that `graph` itself defines.
pub fn defined(graph: &Graph) -> impl Iterator<Item = &String> {
    let given = graph.input.iter().map(|input| &input.name).chain(graph.initializer.iter().map(|own| &own.name));
    given.chain(graph.node.iter().flat_map(|node| &node.output)).filter(|name| !name.is_empty())
}

fn key(function: &Function) -> [&str; 3] {
    [&function.domain, &function.name, &function.overload]
}

impl<'a> Inliner<'a> {
    pub fn new(functions: &'a [Function]) -> Self {
        let functions = functions.iter().map(|function| (key(function), function)).collect();
        Self { functions, called: HashSet::new(), taken: HashSet::new(), nodes: 0 }
    }

    /// `name` itself, if it is plain and free.
    pub fn fresh(&mut self, name: &str) -> String {
        let mut own = name.replace([char::REPLACEMENT_CHARACTER, '\0'], "?");
        while !self.taken.insert(own.clone()) {
            own += &format!("~{}", self.taken.len());
        }
        own
    }

    pub fn define<'n>(&mut self, names: impl Iterator<Item = &'n String>, scope: &mut Scope) {
        let mut seen = HashSet::new();
        for name in names.filter(|name| !name.is_empty() && seen.insert(*name)) {
            scope.names.insert(name.clone(), self.fresh(name));
        }
    }

    pub fn function(&self, node: &Node) -> Option<&'a Function> {
        self.functions.get(&[&*node.domain, &node.op_type, &node.overload]).copied()
    }

    /// The nodes that do what `node` does. Each has a name.
    pub fn node(&mut self, node: &Node, scope: &Scope) -> Result<Vec<Node>> {
        self.nodes += 1;
        ensure!(self.nodes <= MOST_NODES, "with its functions inlined it has more than {MOST_NODES} nodes");
        let name = [&node.name].into_iter().chain(&node.output).find(|name| !name.is_empty());
        let resolved = |names: &[String]| names.iter().map(|name| scope.resolve(name)).collect();
        let attributes = node.attribute.iter().filter_map(|one| self.attribute(one, scope).transpose());
        let own = Node {
            attribute: attributes.collect::<Result<_>>()?,
            name: scope.prefix.clone() + name.unwrap_or(&node.op_type),
            input: resolved(&node.input),
            output: resolved(&node.output),
            op_type: node.op_type.clone(),
            domain: node.domain.clone(),
            overload: node.overload.clone(),
        };
        match self.function(node) {
            Some(function) => self.call(function, own, scope),
            None => Ok(vec![own]),
        }
    }

    fn attribute(&mut self, attribute: &Attribute, scope: &Scope) -> Result<Option<Attribute>> {
        if !attribute.ref_attr_name.is_empty() {
            let given = scope.attributes.iter().find(|own| own.name == attribute.ref_attr_name);
            return Ok(given.map(|own| Attribute { name: attribute.name.clone(), ..own.clone() }));
        }
        let g = attribute.g.as_ref().map(|graph| self.subgraph(graph, scope).map(Box::new)).transpose()?;
        Ok(Some(Attribute { g, ..attribute.clone() }))
    }

    fn subgraph(&mut self, graph: &Graph, outer: &Scope) -> Result<Graph> {
        let (mut scope, mut own) = (outer.clone(), Graph { node: vec![], value_info: vec![], ..graph.clone() });
        self.define(defined(graph), &mut scope);
        let infos = own.input.iter_mut().chain(&mut own.output).map(|info| &mut info.name);
        infos.chain(own.initializer.iter_mut().map(|one| &mut one.name)).for_each(|name| *name = scope.resolve(name));
        for node in &graph.node {
            own.node.extend(self.node(node, &scope)?);
        }
        Ok(own)
    }

    /// The nodes of a function keep their names in its first call. In later ones, the call's name comes first.
    fn call(&mut self, function: &'a Function, call: Node, outer: &Scope) -> Result<Vec<Node>> {
        ensure!(outer.depth < DEEPEST, "its functions call each other more than {DEEPEST} deep");
        let arguments = call.input.into_iter().chain(std::iter::repeat(String::new()));
        let mut scope = Scope {
            names: function.input.iter().cloned().zip(arguments).collect(),
            attributes: [call.attribute, function.attribute_proto.clone()].concat(),
            prefix: if self.called.insert(key(function)) { outer.prefix.clone() } else { call.name + "/" },
            depth: outer.depth + 1,
        };
        self.define(function.node.iter().flat_map(|node| &node.output), &mut scope);
        let mut nodes = Vec::new();
        for node in &function.node {
            nodes.extend(self.node(node, &scope)?);
        }
        for (inner, outer) in function.output.iter().zip(call.output).filter(|(_, outer)| !outer.is_empty()) {
            let (input, output) = (vec![scope.resolve(inner)], vec![outer]);
            nodes.push(Node { op_type: "Identity".into(), input, output, ..Node::default() });
        }
        Ok(nodes)
    }
}
