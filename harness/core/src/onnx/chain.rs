//! Follows a model from its input to its output, and makes a case of what it meets.

use super::found::{Finder, Found, Skipped, skip_unless};
use super::{neighbours, proto, quantisers};
use crate::case::MAX_ELEMENTS;
use crate::data::Source;
use crate::lower::integer_inputs;
use crate::neighbour::Extent;
use crate::quantisation::{Bias, DEQUANTIZE, QUANTIZE, Quantisation};
use crate::recipe::Literal;
use crate::schema::{Form, NEWEST_KNOWN};
use crate::tensor::Role;
use crate::{Attr, Case, Data, Neighbour, Node, Op, Recipe, volume};
use anyhow::{Context, Result, bail, ensure};

const NO_CHAIN: &str = "the model is not one chain of nodes";

struct Walk<'a, 'b> {
    finder: &'b Finder<'a>,
    quantisers: quantisers::Reader<'a, 'b>,
    case: Case,
    /// The tensor that the last node wrote, and its shape.
    flowing: &'a str,
    shape: Vec<i64>,
    /// What fills the case's operands, and its neighbours' constants.
    operands: Vec<Found<'a>>,
    constants: Vec<Found<'a>>,
    /// Whether each constant of a Pad, a Clip or a BatchNormalization is a graph input.
    fed: Vec<bool>,
    /// The MaxPool before a MaxUnpool.
    pool: Option<(&'a proto::Node, Node)>,
}

/// The case around node `main`, and what fills its tensors.
pub fn read<'a>(finder: &Finder<'a>, main: usize, opset: i64) -> Result<(Case, Vec<Found<'a>>)> {
    let (nodes, main) = (&finder.graph.node, &finder.graph.node[main]);
    let case = Case { opset, ..Case::new(main.to_node().map_err(Skipped)?, vec![]) };
    let known = (case.op().schema().versions[0]..=NEWEST_KNOWN).contains(&opset);
    skip_unless(known || opset < 1, &format!("convict does not know {} at opset {opset}", case.op()))?;
    let feeds_an_operand = |node: &proto::Node| main.input.iter().skip(1).any(|name| node.output.contains(name));
    let chain: Vec<_> = nodes.iter().filter(|node| !(node.is(DEQUANTIZE) && feeds_an_operand(node))).collect();
    let mut walk = Walk::start(finder, case, chain[0], std::ptr::eq(chain[0], main))?;
    for (nth, &node) in chain.iter().enumerate() {
        let is_before = chain[nth..].iter().any(|&later| std::ptr::eq(later, main));
        if nth > 0 && finder.graph.output.iter().any(|output| output.name == walk.flowing) {
            walk.side(is_before).push(Neighbour::Output);
        }
        match () {
            () if std::ptr::eq(node, main) => walk.main(node)?,
            () if nth == 0 && node.is(DEQUANTIZE) => walk.dequantise(node)?,
            () if nth + 1 == chain.len() && node.is(QUANTIZE) => walk.quantise(node)?,
            () if nth == 0 && node.op() == Some(Op::MaxPool) && walk.case.op() == Op::MaxUnpool => walk.pool(node)?,
            () => walk.neighbour(node, is_before)?,
        }
        walk.flowing = node.output.first().context("a node has no output")?;
    }
    let ends_there = nodes.len() == 1 || finder.graph.output.iter().any(|output| output.name == walk.flowing);
    skip_unless(ends_there, "no output of the model is its last node's")?;
    walk.finish()
}

impl<'a, 'b> Walk<'a, 'b> {
    fn start(finder: &'b Finder<'a>, case: Case, first: &'a proto::Node, is_main: bool) -> Result<Self> {
        // Of a binary node's two graph inputs, the earlier one flows.
        let fed = finder.graph.input.iter().map(|input| &input.name).filter(|name| finder.initializer(name).is_none());
        let flowing = fed
            .filter(|_| !is_main)
            .find(|name| first.input.iter().take(2).any(|own| own == *name))
            .or(first.input.first());
        let flowing = flowing.context("the first node has no input")?;
        let x = finder.find(flowing)?;
        Ok(Self {
            finder,
            quantisers: quantisers::Reader::new(finder, case.opset),
            case: Case { dtype: x.dtype, dynamic: x.operand.dynamic, data: Data::Recipe(Recipe::Ints, 0), ..case },
            flowing,
            shape: x.operand.shape.clone(),
            operands: vec![x],
            constants: vec![],
            fed: vec![],
            pool: None,
        })
    }

    fn side(&mut self, is_before: bool) -> &mut Vec<Neighbour> {
        if is_before { &mut self.case.before } else { &mut self.case.after }
    }

    fn check_first_input(&self, node: &proto::Node) -> Result<(), Skipped> {
        skip_unless(node.input.first().is_some_and(|name| name == self.flowing), NO_CHAIN)
    }

    fn neighbour(&mut self, node: &proto::Node, is_before: bool) -> Result<()> {
        let widening: fn(i64) -> Extent = if is_before { |_| Extent::Widens } else { Extent::WidensTo };
        let read = neighbours::read(self.finder, node, self.flowing, &mut self.shape, widening)?;
        self.side(is_before).push(read.neighbour);
        self.constants.extend(read.constants);
        self.fed.extend(read.fed);
        Ok(())
    }

    fn dequantise(&mut self, node: &proto::Node) -> Result<()> {
        self.check_first_input(node)?;
        let x = self.quantisers.of_node(node, &self.shape, 1)?;
        self.case.quantisation = Some(Quantisation { x, w: None, b: Bias::Product, y: None, fed: false }.into());
        Ok(())
    }

    fn quantise(&mut self, node: &proto::Node) -> Result<()> {
        self.check_first_input(node)?;
        skip_unless(self.case.is_qdq(), "it has a QuantizeLinear, but its input is not behind a DequantizeLinear")?;
        let y = self.quantisers.of_node(node, &self.shape, 1)?;
        self.case.quantisation.iter_mut().for_each(|quantisation| quantisation.y = Some(y.clone()));
        Ok(())
    }

    fn pool(&mut self, node: &'a proto::Node) -> Result<()> {
        let own = node.to_node().map_err(Skipped)?;
        skip_unless(!own.flag(Attr::StorageOrder), "its MaxPool numbers the indices column-major")?;
        let pool = Case { node: own.clone(), x: self.shape.clone(), ..self.case.clone() };
        pool.check_limits()?;
        self.shape = pool.plan().map_err(|rule| Skipped(format!("its MaxPool is invalid: {rule}")))?.shape;
        let plain = vec![1; own.kernel().map_or(0, <[i64]>::len)];
        self.case.before.push(Neighbour::MaxPool { dilations: own.ints(Attr::Dilations).map_or(plain, Vec::from) });
        self.pool = Some((node, own));
        Ok(())
    }

    fn main(&mut self, node: &proto::Node) -> Result<()> {
        let (op, count) = (self.case.op(), node.input.iter().filter(|name| !name.is_empty()).count());
        let counts = match op {
            Op::QLinearConv => 8..=9,
            Op::ConvInteger => 2..=4,
            Op::MaxUnpool => 2..=3,
            _ => 1..=3,
        };
        ensure!(counts.contains(&count), "the node has {count} inputs");
        self.check_first_input(node)?;
        self.case.x = self.shape.clone();
        match op {
            Op::QLinearConv | Op::ConvInteger => self.integer_operands(node)?,
            Op::MaxUnpool => self.unpool_operands(node)?,
            _ => self.float_operands(node)?,
        }
        // The output's shape is only worked out for a node that is within the limits.
        let bare = Case::new(self.case.node.clone(), self.case.x.clone());
        if bare.operands().iter().all(|one| one.shape.len() <= crate::case::MAX_RANK && one.elements() <= MAX_ELEMENTS)
        {
            self.shape = self.case.node_output();
        }
        Ok(())
    }

    /// Takes `found` as the weights, or if there are some, as the bias.
    fn add_operand(&mut self, found: Found<'a>) {
        let node = &mut self.case.node;
        *if node.weights.is_none() { &mut node.weights } else { &mut node.bias } = Some(found.operand.clone());
        self.operands.push(found);
    }

    fn integer_operands(&mut self, node: &proto::Node) -> Result<()> {
        skip_unless(self.case.quantisation.is_none(), "an integer operator follows a DequantizeLinear")?;
        for (nth, _) in integer_inputs(self.case.op()).iter().enumerate().filter(|(_, name)| ["w", "b"].contains(name))
        {
            self.finder.input(node, nth)?.into_iter().for_each(|found| self.add_operand(found));
        }
        let w_type = self.operands.get(1).context("the node has no weights")?.dtype;
        self.case.quantisation = Some(self.quantisers.of_integer_node(node, &self.case, w_type)?.into());
        Ok(())
    }

    fn float_operands(&mut self, node: &proto::Node) -> Result<()> {
        let filter_axis = usize::from(self.case.op().schema().form == Form::Transposed);
        for (nth, name) in node.input.iter().skip(1).filter(|name| !name.is_empty()).enumerate() {
            let dequantiser = self.finder.graph.node.iter().find(|one| one.is(DEQUANTIZE) && one.output.contains(name));
            let found = self.finder.find(dequantiser.and_then(|one| one.input.first()).unwrap_or(name))?;
            let (shape, axis) = (&found.operand.shape, if nth == 0 { filter_axis } else { 0 });
            let quantiser = dequantiser.map(|one| self.quantisers.of_node(one, shape, axis)).transpose()?;
            let filters = self.case.node.weights.as_ref().and_then(|weights| weights.shape.get(filter_axis).copied());
            match (&mut self.case.quantisation, quantiser) {
                (None, None) => {}
                (Some(all), Some(own)) if nth == 0 => all.w = Some(own),
                (Some(all), Some(own)) => {
                    all.b = quantisers::bias(own, all, filters.unwrap_or(1).min(1 << 24), volume(shape).min(1 << 24))
                }
                (Some(all), None) if nth > 0 => all.b = Bias::Float,
                _ => bail!(Skipped("only one of its input and its weights is quantised".into())),
            }
            self.add_operand(found);
        }
        Ok(())
    }

    fn unpool_operands(&mut self, node: &proto::Node) -> Result<()> {
        match &self.pool {
            Some((pool, _)) => skip_unless(pool.output.get(1) == node.input.get(1), NO_CHAIN)?,
            None => self.operands.extend(self.finder.input(node, 1)?),
        }
        if let Some(found) = self.finder.input(node, 2)? {
            let shape = found.tensor.map(proto::Tensor::integers).transpose()?;
            let shape = shape.filter(|shape| shape.len() >= 2 && self.case.x.starts_with(&shape[..2]));
            let shape =
                shape.ok_or(Skipped("its output_shape is not given, or changes the batch or the channels".into()))?;
            self.case.node.set(Attr::OutputShape, shape[2..].to_vec());
        }
        Ok(())
    }

    fn finish(self) -> Result<(Case, Vec<Found<'a>>)> {
        let mut case = self.case;
        case.feeds_constants = self.fed.contains(&true);
        let alike = !(case.feeds_constants && self.fed.contains(&false));
        skip_unless(alike, "some constants of its neighbours are graph inputs, and some are not")?;
        if let Some(quantisation) = &mut case.quantisation {
            quantisation.fed = self.quantisers.are_fed()?;
        }
        match case.check_limits() {
            Err(error) if case.has_neighbours() || case.quantisation.is_some() => bail!(Skipped(error.to_string())),
            checked => checked?,
        }
        let same_pool =
            |(_, pool)| case.feeder().is_some_and(|own| own.plan() == Case { node: pool, ..own.clone() }.plan());
        skip_unless(self.pool.is_none_or(same_pool), "its MaxPool and its MaxUnpool have different windows")?;
        let found = [self.operands, self.constants].concat();
        check_tensors(&case, &found)?;
        Ok((case, found))
    }
}

fn check_tensors(case: &Case, found: &[Found]) -> Result<()> {
    let tensors = case.tensors();
    let fits =
        tensors.len() == found.len() && tensors.iter().zip(found).all(|(own, one)| *own.shape == one.operand.shape);
    skip_unless(fits, "an operand has a shape that a case cannot give it")?;
    let typed = tensors.iter().zip(found).all(|(own, one)| one.dtype == own.dtype);
    skip_unless(typed || case.quantisation.is_none(), "a quantised operand has a type that a case cannot give it")?;
    ensure!(typed, "the node's inputs differ in element type");
    Ok(())
}

/// The values that were `found` for the case's tensors, with its recipe for those that nobody gave.
pub fn data(case: &Case, found: &[Found]) -> Result<Data> {
    let tensors = case.tensors();
    // A large input that nobody gave stays a recipe, and then so do the weights.
    let fillable = found.iter().all(|one| one.tensor.is_some() || volume(&one.operand.shape) <= 1 << 20);
    let values = |(slot, one): (usize, &Found)| match (one.tensor, &tensors[slot].role) {
        (Some(tensor), Role::Indices) => {
            Ok(tensor.integers()?.into_iter().map(|index| index.clamp(-MAX_ELEMENTS, MAX_ELEMENTS) as f64).collect())
        }
        (Some(tensor), _) => tensor.values(one.dtype),
        (None, _) if !fillable => Ok(vec![]),
        (None, _) => {
            let source = Source::of(case, slot);
            Ok((0..tensors[slot].elements()).map(|at| source.at(at)).collect())
        }
    };
    let values = found.iter().enumerate().map(values).collect::<Result<_>>()?;
    let literal = fillable && found.iter().any(|one| one.tensor.is_some());
    Ok(if literal { Data::Literal(Literal::new(values)) } else { case.data.clone() })
}
