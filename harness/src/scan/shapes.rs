//! Follows shapes through a model, from its inputs to each node.

use super::rules::{self, Value};
use anyhow::{Context, Result, bail, ensure};
use convict_core::onnx::proto::{Dimension, Graph, Node, ValueInfo};
use convict_core::schema::{NEWEST_KNOWN, Reduce};
use convict_core::{Attr, Case, DType, Dynamic, Operand, abridge, join};
use std::collections::HashMap;

/// `--shape NAME=1x3x224x224` for an input, or `--shape NAME=8` for a symbolic dimension.
#[derive(Clone)]
pub struct Given {
    name: String,
    shape: Vec<i64>,
}

impl std::str::FromStr for Given {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, shape) = text.rsplit_once('=').context("expected NAME=SHAPE, such as input=1x3x224x224")?;
        let shape: Option<Vec<i64>> =
            shape.split(['x', 'X', '×', ',']).map(|extent| extent.trim().parse().ok()).collect();
        let shape = shape.filter(|shape| rules::is_sound(shape) && !shape.contains(&0));
        Ok(Self {
            name: name.trim().into(),
            shape: shape.context("a shape is up to 8 positive numbers, such as 1x3x224x224")?,
        })
    }
}

/// Why a tensor's shape is not known.
#[derive(Clone)]
pub enum Unknown {
    /// The user can say. This is the error that asks for it.
    Symbolic(String),
    Because(String),
}

pub struct Shapes<'a> {
    opset: i64,
    tensors: HashMap<&'a str, Result<Value, Unknown>>,
    /// What the model says of the tensors inside it. Empty once `--shape` has contradicted it.
    declared: HashMap<&'a str, &'a ValueInfo>,
    symbols: HashMap<&'a str, i64>,
    /// What the model leaves symbolic.
    pub dynamic: Dynamic,
}

fn dimensions(info: &ValueInfo) -> Option<&[Dimension]> {
    Some(&info.tensor_type()?.shape.as_ref()?.dim)
}

/// Some exporters write 0 or -1 for an extent that is not known.
fn fixed(dimension: &Dimension) -> Option<i64> {
    dimension.dim_value.filter(|&extent| extent > 0)
}

impl<'a> Shapes<'a> {
    pub fn new(graph: &'a Graph, opset: i64, given: &'a [Given]) -> Result<Self> {
        let tensors = graph.initializer.iter().map(|tensor| {
            (
                &*tensor.name,
                Value::of(tensor).ok_or_else(|| Unknown::Because(format!("`{}` has an impossible shape", tensor.name))),
            )
        });
        let declared = graph.value_info.iter().chain(&graph.output).map(|info| (&*info.name, info)).collect();
        let mut shapes =
            Self { opset, tensors: tensors.collect(), declared, symbols: HashMap::new(), dynamic: Dynamic::None };
        let inputs: Vec<&ValueInfo> =
            graph.input.iter().filter(|input| !shapes.tensors.contains_key(&*input.name)).collect();
        given.iter().try_for_each(|given| shapes.bind(&inputs, given))?;
        for input in inputs {
            let (name, extents) = (&input.name, dimensions(input).unwrap_or(&[]));
            let shape = given.iter().rfind(|given| given.name == *name).map(|given| given.shape.clone());
            let value =
                shape.map(|shape| Value::fed(input, shape)).or_else(|| shapes.resolve(input)).ok_or_else(|| {
                    let show = |one: &Dimension| {
                        fixed(one).map(|n| n.to_string()).or(one.dim_param.clone()).unwrap_or("?".into())
                    };
                    let shape = dimensions(input).map_or("not stated".into(), |all| join(all.iter().map(show), " x "));
                    Unknown::Symbolic(format!(
                        "the shape of input `{name}` is {shape}; give it with --shape {name}=AxBx…"
                    ))
                });
            if let Some(last) = extents.iter().rposition(|extent| fixed(extent).is_none()).filter(|_| extents.len() > 2)
            {
                shapes.dynamic = shapes.dynamic.max(if last == 0 { Dynamic::Batch } else { Dynamic::All });
            }
            shapes.tensors.insert(name, value);
        }
        Ok(shapes)
    }

    fn bind(&mut self, inputs: &[&'a ValueInfo], Given { name, shape }: &'a Given) -> Result<()> {
        let Some(input) = inputs.iter().find(|input| input.name == *name) else {
            let mut all = inputs.iter().flat_map(|input| dimensions(input).unwrap_or(&[]));
            let ([extent], true) = (&shape[..], all.any(|dimension| dimension.dim_param.as_ref() == Some(name))) else {
                bail!(
                    "the model has no input `{name}`; it has {}",
                    abridge(&join(inputs.iter().map(|input| &input.name), ", "), 400)
                )
            };
            self.symbols.insert(name, *extent);
            return Ok(());
        };
        let Some(extents) = dimensions(input) else { return Ok(()) };
        ensure!(
            extents.len() == shape.len(),
            "input `{name}` has {} axes, and --shape gives {}",
            extents.len(),
            shape.len()
        );
        for (dimension, &extent) in extents.iter().zip(shape) {
            self.symbols.extend(dimension.dim_param.as_deref().map(|symbol| (symbol, extent)));
            if fixed(dimension).is_some_and(|own| own != extent) {
                self.declared.clear();
            }
        }
        Ok(())
    }

    fn resolve(&self, info: &ValueInfo) -> Option<Value> {
        let extent = |one: &Dimension| fixed(one).or_else(|| self.symbols.get(one.dim_param.as_deref()?).copied());
        let shape: Vec<i64> = dimensions(info)?.iter().map(extent).collect::<Option<_>>()?;
        rules::is_sound(&shape).then(|| Value::fed(info, shape))
    }

    fn get(&self, name: &str) -> Result<&Value, Unknown> {
        let missing = || Unknown::Because(format!("nothing before it gives `{}`", abridge(name, 60)));
        self.tensors.get(name).ok_or_else(missing)?.as_ref().map_err(Unknown::clone)
    }

    /// A window node with the shapes of its inputs. It may be invalid.
    pub fn case_of(&self, node: &Node) -> Result<Case, Unknown> {
        let because = |why: &str| Unknown::Because(why.into());
        let own = node.to_node().map_err(Unknown::Because)?;
        if own.op.schema().integer {
            return Err(because("scan does not follow scales and zero points"));
        }
        let input =
            |nth: usize| node.input.get(nth).filter(|name| !name.is_empty()).map(|name| self.get(name)).transpose();
        let x = input(0)?.ok_or(because("it has no input"))?;
        let dtype = DType::from_onnx(x.dtype).ok_or(because("its element type is not one that convict knows"))?;
        if self.opset > NEWEST_KNOWN {
            return Err(because(&format!("opset {} is newer than the {NEWEST_KNOWN} that convict knows", self.opset)));
        }
        let mut case = Case { opset: self.opset, dtype, ..Case::new(own, x.shape.clone()) };
        if case.op().schema().weighted() {
            let operand = |value: &Value| Operand { fed: !value.constant, ..Operand::stored(value.shape.clone()) };
            (case.node.weights, case.node.bias) = (input(1)?.map(operand), input(2)?.map(operand));
        } else if let Some(shape) = input(2)?.filter(|_| case.op().schema().reduce == Reduce::Scatter) {
            let sizes = shape.integers().ok_or(because("its output_shape is only known when the model runs"))?;
            case.node.set(Attr::OutputShape, sizes.get(2..).unwrap_or(&[]).to_vec());
        }
        case.check_limits().map_err(|error| Unknown::Because(error.to_string()))?;
        Ok(case)
    }

    /// Works out the outputs of `node`: by its rule, or else from what the model declares.
    pub fn step(&mut self, node: &'a Node) {
        let lost = || {
            let (op, name) = (abridge(&node.op_type, 60), abridge(&node.name, 100));
            Unknown::Because(format!("its input's shape is lost at {op} `{name}`, and the model does not declare it"))
        };
        let inputs = node.input.iter().map(|name| (!name.is_empty()).then(|| self.get(name)).transpose());
        let outputs = inputs.collect::<Result<Vec<_>, _>>().and_then(|inputs| {
            if node.op().is_none_or(|op| op.schema().integer) {
                return rules::outputs(node, &inputs, self.opset).ok_or_else(lost);
            }
            let case = self.case_of(node).map_err(|_| lost())?;
            let y = Value::new(case.dtype.onnx(), case.plan().map_err(|_| lost())?.shape);
            Ok(vec![y.clone(), Value::new(convict_core::onnx::proto::INT64, y.shape)])
        });
        for (nth, name) in node.output.iter().enumerate() {
            let inferred =
                outputs.as_ref().map_err(Unknown::clone).and_then(|all| all.get(nth).cloned().ok_or_else(lost));
            let declared = || self.resolve(self.declared.get(&**name)?);
            self.tensors.insert(name, inferred.or_else(|unknown| declared().ok_or(unknown)));
        }
    }
}
