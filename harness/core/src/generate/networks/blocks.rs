//! The blocks of real networks, in float.

use super::{Dice, FloatNetwork, Layer, Weights};
use crate::operators::{self, Operator};
use crate::tensor::Random;
use crate::{Dynamic, join};

/// Each filter has about this many weights that are not 0, which keeps the fair values of an output close together.
const WEIGHTS_IN_A_FILTER: i64 = 5;
const WIDTHS: &[i64] = &[4, 8, 8, 16, 16, 3, 6, 12, 24, 32];

/// A tensor between layers.
#[derive(Clone)]
struct Map {
    name: String,
    channels: i64,
    sizes: Vec<i64>,
}

struct Builder<'a, 'b> {
    dice: &'a mut Dice<'b>,
    layers: Vec<Layer>,
    /// The activation that most blocks use.
    activation: &'static Operator,
    opset: i64,
    /// An exporter folds BatchNormalization into a Conv before a quantiser sees it.
    normalises: bool,
    /// About how large the activations are.
    gain: f32,
}

pub fn network(dice: &mut Dice, opset: i64, rank: usize, is_quantised: bool, is_invalid: bool) -> FloatNetwork {
    let size = dice.pick([&[8, 12, 16, 17, 32][..], &[4, 6, 8, 8, 5, 7], &[4, 4, 3]][rank - 1]);
    let sizes = (0..rank).map(|_| size + dice.weighted(&[(0, 7), (2, 1)])).collect();
    let x = Map { name: "x".into(), channels: dice.pick(&[3, 3, 8, 16, 4, 1]), sizes };
    let gain = if is_quantised { dice.weighted(&[(1.0, 30), (1.0 / 1048576.0, 1), (65536.0, 1)]) } else { 1.0 };
    let (activation, normalises) = (activation(dice, opset), !is_quantised && dice.percent(35));
    let mut shape = [&[dice.weighted(&[(1, 8), (2, 2)]), x.channels], &x.sizes[..]].concat();
    let mut own = Builder { dice, layers: vec![], activation, opset, normalises, gain };
    let mut y = x;
    // As a converter from TensorFlow writes it.
    if own.dice.percent(8) {
        shape[1..].rotate_left(1);
        y = own.node("Transpose", &[&y], format!("perm=[0,{},{}]", rank + 1, join(1..=rank, ",")));
    }
    let mut ends = Vec::new();
    for _ in 0..own.dice.weighted(&[(2, 3), (3, 1)]) {
        y = own.between_blocks(y);
        y = own.block(y);
        ends.push(y.name.clone());
    }
    let y = if is_invalid { own.misshapen_conv(&y) } else { own.head(y) };
    let Builder { dice, layers, .. } = own;
    let outputs = [y.name].into_iter().chain(dice.percent(8).then(|| ends.remove(0))).collect();
    let values = Random { step: gain / 8.0, seed: dice.range(1..=255) as u32, ..Random::between(-16, 16) };
    let dynamic = dice.weighted(&[(Dynamic::None, 15), (Dynamic::Batch, 4), (Dynamic::All, 1)]);
    FloatNetwork { opset, input: (shape, values), dynamic, layers, outputs }
}

/// Relu, or as often any operator that has samples.
fn activation(dice: &mut Dice, opset: i64) -> &'static Operator {
    let is_relu = dice.percent(45);
    let fits = |own: &&Operator| !own.samples.is_empty() && own.since <= opset && (own.name == "Relu" || !is_relu);
    dice.pick(&Vec::from_iter(operators::ALL.iter().copied().filter(fits).chain(operators::named("Relu"))))
}

impl Builder<'_, '_> {
    /// A node whose output has the shape of its first input.
    fn node(&mut self, op: &'static str, inputs: &[&Map], arguments: String) -> Map {
        let (name, names) = (format!("a{}", self.layers.len()), inputs.iter().map(|one| one.name.clone()).collect());
        self.layers.push(Layer { name: name.clone(), op, inputs: names, weights: None, arguments });
        Map { name, ..inputs[0].clone() }
    }

    fn random(&mut self, low: i32, high: i32, step: f32) -> Random {
        Random { step, seed: self.dice.range(1..=255) as u32, ..Random::between(low, high) }
    }

    fn width(&mut self) -> i64 {
        self.dice.pick(WIDTHS)
    }

    /// Gives the last node weights of `shape`, whose filters have so many `terms`.
    fn weigh(&mut self, shape: Vec<i64>, filters: i64, terms: i64) {
        let step = if terms < 3 { 0.25 } else { 0.125 };
        let values = Random { one_in: (terms / WEIGHTS_IN_A_FILTER).max(1) as u32, ..self.random(-7, 7, step) };
        let bias = self.dice.percent(65).then(|| self.random(-7, 7, self.gain / 8.0));
        self.layers
            .last_mut()
            .into_iter()
            .for_each(|layer| layer.weights = Some(Weights { shape: shape.clone(), values, bias, filters }));
    }

    /// A Conv whose output has the input's sizes, divided by the stride.
    fn conv(&mut self, x: &Map, filters: i64, kernel: i64, stride: i64, groups: i64) -> Map {
        let (rank, dilation) = (x.sizes.len(), if kernel > 1 && stride == 1 && self.dice.percent(6) { 2 } else { 1 });
        let arguments = [
            (kernel > 1).then(|| list("pads", kernel / 2 * dilation, 2 * rank)),
            (stride > 1).then(|| list("strides", stride, rank)),
            (dilation > 1).then(|| list("dilations", dilation, rank)),
            (groups > 1).then(|| format!("group={groups}")),
        ];
        let y = self.node("Conv", &[x], join(arguments.into_iter().flatten(), ","));
        let shape = [vec![filters, x.channels / groups], vec![kernel; rank]].concat();
        self.weigh(shape, filters, x.channels / groups * kernel.pow(rank as u32));
        let y = Map { channels: filters, sizes: x.sizes.iter().map(|size| (size - 1) / stride + 1).collect(), ..y };
        if self.normalises { self.normalise(&y) } else { y }
    }

    fn misshapen_conv(&mut self, x: &Map) -> Map {
        let op = self.dice.pick(&["Conv", "ConvTranspose"]);
        let y = self.node(op, &[x], String::new());
        let rank = self.dice.pick(&[1, 2, x.sizes.len() + 1, x.sizes.len() + 3]);
        self.weigh([x.channels; 2].into_iter().chain(std::iter::repeat(1)).take(rank).collect(), x.channels, 1);
        y
    }

    fn normalise(&mut self, x: &Map) -> Map {
        let ranges = [(2, 8, 0.25), (-4, 4, self.gain / 8.0), (-4, 4, self.gain / 8.0), (2, 16, 0.25)];
        let constants = ranges.map(|(low, high, step)| format!("{}:{}", x.channels, self.random(low, high, step)));
        self.node("BatchNormalization", &[x], constants.join(","))
    }

    fn activate(&mut self, x: &Map) -> Map {
        if self.dice.percent(5) {
            let gate = self.node("Sigmoid", &[x], String::new());
            return self.node("Mul", &[x, &gate], String::new());
        }
        let operator = if self.dice.percent(15) { activation(self.dice, self.opset) } else { self.activation };
        let channels = format!("{}{}", x.channels, "x1".repeat(x.sizes.len()));
        let arguments = self.dice.pick(operator.samples).replace("CHANNELS", &channels);
        self.node(operator.name, &[x], arguments)
    }

    fn conv_and_activate(&mut self, x: &Map, filters: i64, kernel: i64, stride: i64, groups: i64) -> Map {
        let y = self.conv(x, filters, kernel, stride, groups);
        self.activate(&y)
    }

    fn stride(&mut self, x: &Map) -> i64 {
        if x.sizes[0] >= 4 && self.dice.percent(25) { 2 } else { 1 }
    }

    fn pool(&mut self, x: &Map, kernel: i64, stride: i64, pad: i64) -> Map {
        let (op, rank) = (self.dice.pick(&["MaxPool", "AveragePool"]), x.sizes.len());
        let counts_pads = op == "AveragePool" && pad > 0 && self.dice.percent(50);
        let arguments = [
            Some(list("kernel_shape", kernel, rank)),
            (stride > 1).then(|| list("strides", stride, rank)),
            (pad > 0).then(|| list("pads", pad, 2 * rank)),
            counts_pads.then(|| "count_include_pad=1".into()),
        ];
        let sizes = x.sizes.iter().map(|size| (size + 2 * pad - kernel) / stride + 1).collect();
        Map { sizes, ..self.node(op, &[x], join(arguments.into_iter().flatten(), ",")) }
    }

    fn concat(&mut self, parts: &[&Map]) -> Map {
        Map { channels: parts.iter().map(|part| part.channels).sum(), ..self.node("Concat", parts, "axis=1".into()) }
    }

    /// `y` plus `x`, which a Conv projects if it has another shape.
    fn shortcut(&mut self, x: &Map, y: &Map, stride: i64) -> Map {
        let x =
            if (x.channels, stride) == (y.channels, 1) { x.clone() } else { self.conv(x, y.channels, 1, stride, 1) };
        let inputs = if self.dice.percent(50) { [&x, y] } else { [y, &x] };
        self.node("Add", &inputs, String::new())
    }

    fn block(&mut self, x: Map) -> Map {
        let blocks: [fn(&mut Self, &Map) -> Map; 7] = [
            Self::plain,
            Self::residual,
            Self::inverted_residual,
            Self::squeeze_and_excite,
            Self::inception,
            Self::u_net,
            Self::pre_activation,
        ];
        self.dice.pick(&blocks)(self, &x)
    }

    fn plain(&mut self, x: &Map) -> Map {
        let (filters, kernel, stride) = (self.width(), self.dice.pick(&[3, 1, 3, 5]), self.stride(x));
        let groups = if x.channels % 2 == 0 && filters % 2 == 0 && self.dice.percent(20) { 2 } else { 1 };
        let y = self.conv(x, filters, kernel, stride, groups);
        if self.dice.percent(60) { self.activate(&y) } else { y }
    }

    fn residual(&mut self, x: &Map) -> Map {
        let (filters, stride) = (if self.dice.percent(60) { x.channels } else { self.width() }, self.stride(x));
        let y = self.conv_and_activate(x, filters, 3, stride, 1);
        let y = self.conv(&y, filters, 3, 1, 1);
        let y = self.shortcut(x, &y, stride);
        self.activate(&y)
    }

    fn inverted_residual(&mut self, x: &Map) -> Map {
        let (wide, kernel, stride) = ((2 * x.channels).min(32), self.dice.pick(&[3, 3, 5]), self.stride(x));
        let y = self.conv_and_activate(x, wide, 1, 1, 1);
        let y = self.conv_and_activate(&y, wide, kernel, stride, wide);
        let y = self.conv(&y, x.channels, 1, 1, 1);
        if stride == 1 { self.shortcut(x, &y, 1) } else { y }
    }

    fn squeeze_and_excite(&mut self, x: &Map) -> Map {
        let x = if self.dice.percent(50) { self.plain(x) } else { x.clone() };
        let mean = Map { sizes: vec![1; x.sizes.len()], ..self.node("GlobalAveragePool", &[&x], String::new()) };
        let y = self.conv_and_activate(&mean, (x.channels / 4).max(2), 1, 1, 1);
        let (y, op) = (self.conv(&y, x.channels, 1, 1, 1), self.dice.pick(&["Sigmoid", "HardSigmoid"]));
        let gate = self.node(op, &[&y], String::new());
        self.node("Mul", &[&x, &gate], String::new())
    }

    fn inception(&mut self, x: &Map) -> Map {
        let widths = [(); 3].map(|()| self.width().min(16));
        let point = if self.dice.percent(25) { x.clone() } else { self.conv_and_activate(x, widths[0], 1, 1, 1) };
        let wide = if self.dice.percent(50) {
            self.conv_and_activate(x, widths[1], 3, 1, 1)
        } else {
            self.conv(x, widths[1], 3, 1, 1)
        };
        let pooled = self.pool(x, 3, 1, 1);
        let pooled = if self.dice.percent(60) { self.conv(&pooled, widths[2], 1, 1, 1) } else { pooled };
        self.concat(&[&point, &wide, &pooled])
    }

    fn u_net(&mut self, x: &Map) -> Map {
        if x.sizes.iter().any(|size| size % 2 == 1) {
            return self.inception(x);
        }
        let (filters, rank) = (self.width().min(16), x.sizes.len());
        let skip = if self.dice.percent(60) { self.conv_and_activate(x, filters, 3, 1, 1) } else { x.clone() };
        let low = self.pool(&skip, 2, 2, 0);
        let (low, kernel) = (self.conv_and_activate(&low, filters, 3, 1, 1), self.dice.pick(&[2, 2, 4]));
        let pads = (kernel > 2).then(|| format!(",{}", list("pads", 1, 2 * rank)));
        let up = self.node("ConvTranspose", &[&low], list("strides", 2, rank) + &pads.unwrap_or_default());
        self.weigh([vec![filters; 2], vec![kernel; rank]].concat(), filters, filters * (kernel / 2).pow(rank as u32));
        let both = self.concat(&[&skip, &Map { sizes: x.sizes.clone(), ..up }]);
        self.conv(&both, filters, 3, 1, 1)
    }

    fn pre_activation(&mut self, x: &Map) -> Map {
        let mut y = x.clone();
        for _ in 0..self.dice.range(1..=2) {
            y = self.normalise(&y);
            y = self.activate(&y);
            y = self.conv(&y, x.channels, 3, 1, 1);
        }
        self.shortcut(x, &y, 1)
    }

    fn between_blocks(&mut self, x: Map) -> Map {
        let rank = x.sizes.len();
        match self.dice.weighted(&[(0, 12), (1, 4), (2, 2), (3, 1), (4, 1), (5, 1)]) {
            1 => self.with_a_constant(&x),
            2 if x.sizes[0] >= 4 => {
                let (kernel, pad) = self.dice.pick(&[(2, 0), (3, 1)]);
                self.pool(&x, kernel, 2, pad)
            }
            3 if x.channels % 2 == 0 => self.shuffle(&x),
            4 => {
                let y = self.node("Pad", &[&x], format!("int64:[0,0{},0,0{}]", ",0".repeat(rank), ",1".repeat(rank)));
                self.pool(&Map { sizes: x.sizes.iter().map(|size| size + 1).collect(), ..y }, 2, 1, 0)
            }
            // As a model in mixed precision has it.
            5 if self.gain == 1.0 => {
                let half = self.node("Cast", &[&x], "to=10".into());
                self.node("Cast", &[&half], "to=1".into())
            }
            _ => x,
        }
    }

    /// A scale or a shift: one number, one for each channel, or one for each place along the last axis.
    fn with_a_constant(&mut self, x: &Map) -> Map {
        let (op, ones) = (self.dice.pick(&["Mul", "Mul", "Add", "Sub", "Div"]), "x1".repeat(x.sizes.len()));
        let shape = match self.dice.range(0..=4) {
            0 => "scalar".into(),
            1 => format!("{}{ones}", x.channels),
            2 => format!("1x{}{ones}", x.channels),
            3 => format!("1{ones}x{}", x.sizes[x.sizes.len() - 1]),
            _ => format!("1x1x{}", join(&x.sizes, "x")),
        };
        let values =
            if matches!(op, "Mul" | "Div") { self.random(2, 8, 0.25) } else { self.random(-7, 7, self.gain / 8.0) };
        self.node(op, &[x], format!("{shape}:{values}"))
    }

    /// ShuffleNet's.
    fn shuffle(&mut self, x: &Map) -> Map {
        let sizes = join(&x.sizes, ",");
        let y = self.node("Reshape", &[x], format!("int64:[0,2,-1,{sizes}]"));
        let y = self.node("Transpose", &[&y], format!("perm=[0,2,1,{}]", join(3..3 + x.sizes.len(), ",")));
        self.node("Reshape", &[&y], format!("int64:[0,-1,{sizes}]"))
    }

    fn head(&mut self, x: Map) -> Map {
        if !self.dice.percent(10) {
            return x;
        }
        let op = self.dice.pick(&["GlobalAveragePool", "GlobalMaxPool"]);
        let y = self.node(op, &[&x], String::new());
        self.node("Reshape", &[&y], "int64:[0,-1]".into())
    }
}

/// Such as `strides=[2,2]`.
fn list(attribute: &str, number: i64, count: usize) -> String {
    format!("{attribute}=[{}]", join(vec![number; count], ","))
}
