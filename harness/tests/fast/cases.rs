//! The one-line form and ONNX, in and out.

use crate::common::{case, checkout};
use convict::generate::{Generator, Tier};
use convict_core::data::Source;
use convict_core::random::{bytes, mix};
use convict_core::{Case, Neighbour, Op, onnx};

pub fn generated(tier: Tier, count: u64) -> impl Iterator<Item = Case> {
    (0..count).map(move |nth| Generator::new(Op::ALL, tier).with_neighbours().nth(7, nth))
}

#[test]
fn the_one_line_form_round_trips() {
    let odd = [
        "Conv opset=1 float16 x=scalar w=1x0 b=scalar pads=none auto_pad=%73AME%20 fed=b data=[0.5][][nan]",
        "MaxPool opset=22 float64 x=1x1x4 kernel_shape=-1 auto_pad=% data=[-0,5e-324,1.7976931348623157e308,-inf]",
    ];
    odd.iter().for_each(|line| assert_eq!(case(line).to_string(), *line));
    for generated in generated(Tier::Small, 20_000).chain(generated(Tier::Large, 500)) {
        assert_eq!(case(&generated.to_string()), generated);
    }
}

/// libFuzzer's corpus holds such lines, so they must mean the same whatever the generator has become.
#[test]
fn a_corpus_entry_is_read_as_the_case_that_it_states() {
    for line in include_str!("../fixtures/corpus-1.cases").lines() {
        assert_eq!(Generator::new(&[Op::Conv], Tier::Large).decode(line.as_bytes()).to_string(), line);
    }
}

#[test]
fn a_case_reads_the_same_as_people_type_it() {
    let clean = case("MaxPool opset=12 float32 x=1x1x9 kernel_shape=2 pads=1,1 auto_pad=NOTSET indices data=ints:3");
    for typed in [
        "\u{feff} maxpool  OPSET = 12 Float32 X=1×1×9 kernel_shape=2 pads=1, 1 auto_pad=notset Indices data=INTS:3\r",
        "MaxPool\tdata=ints:3 opset=12 x=1 x 1 x 9 kernel_shape=[2] pads=[1, 1] auto_pad=NOTSET indices",
        "MaxPool opset=12 x = 1 × 1 × 9 kernel_shape=2 pads=1,1 auto_pad=NOTSET indices data=ints:3",
    ] {
        assert_eq!(case(typed), clean, "{typed}");
    }
}

#[test]
fn an_absent_attribute_differs_from_its_default() {
    assert_ne!(case("MaxPool x=1x1x2 kernel_shape=1"), case("MaxPool x=1x1x2 kernel_shape=1 ceil_mode=0"));
}

#[test]
fn a_model_reads_back_as_the_node_and_data_that_were_written() {
    for original in generated(Tier::Small, 2000) {
        let tensors = original.model_tensors();
        let encode = |case: &Case, slot: usize| tensors[slot].encode(&Source::of(case, slot));
        let input =
            |slot: usize| onnx::tensor("", tensors[slot].dtype.onnx(), &tensors[slot].shape, encode(&original, slot));
        let fed = (0..tensors.len()).filter(|&slot| tensors[slot].fed);
        let inputs: Vec<_> = fed.map(|slot| onnx::read_tensor(&input(slot)).unwrap()).collect();
        let read = onnx::case_from(&onnx::read_model(&onnx::model(&[&original])).unwrap(), &inputs)
            .unwrap()
            .unwrap_or_else(|skipped| panic!("{original}: {}", skipped.why));
        assert_eq!(
            (&read.node, &read.x, read.opset, read.dtype),
            (&original.node, &original.x, original.opset, original.dtype)
        );
        assert!(onnx::model(&[&read]) == onnx::model(&[&original]), "{original} reads back as {read}");
        assert!(case(&read.to_string()) == read, "{original} does not survive the one-line form");
        assert!(read.neighbours().map(Neighbour::kind).eq(original.neighbours().map(Neighbour::kind)));
        (0..tensors.len()).for_each(|slot| assert_eq!(encode(&read, slot), encode(&original, slot), "{original}"));
    }
}

/// Stored cases name recipes, so this file's values must hold in every release.
#[test]
fn recipes_give_the_values_that_they_always_gave() {
    for line in include_str!("../fixtures/recipes.txt").lines() {
        let (written, values) = line.split_once(" => ").unwrap();
        assert_eq!(spell_out(&case(written)), values, "{written}");
    }
}

fn spell_out(case: &Case) -> String {
    let one = |(source, tensor): (Source, convict_core::tensor::Tensor)| match source {
        Source::Sparse(marks) => format!("{marks:?}"),
        _ => convict_core::join((0..tensor.elements()).map(|at| case.dtype.show(source.at(at))), ","),
    };
    convict_core::join(Source::all(case).into_iter().zip(case.tensors()).map(one), " ")
}

#[test]
fn a_known_list_with_keys_left_out_is_refused_with_its_line() {
    for text in ["==\n[.a", "===={=\n=={.", "==H\n[[H\n.>\n"] {
        let error = convict::store::Known::parse(text).err().unwrap().to_string();
        assert!(error.contains("at line 1"), "{error}");
    }
}

#[test]
fn no_damaged_input_makes_a_parser_panic() {
    let mut samples: Vec<Vec<u8>> = generated(Tier::Small, 30).map(|case| case.to_string().into_bytes()).collect();
    samples.extend(generated(Tier::Small, 30).map(|case| onnx::model(&[&case])).filter(|model| model.len() < 600));
    for name in ["findings-1.json", "known-1.toml"] {
        samples.push(std::fs::read(checkout("harness/tests/fixtures").join(name)).unwrap());
    }
    for round in 0..20_000 {
        let mut sample = samples[round % samples.len()].clone();
        let (at, random) = (mix(1, round as u64) as usize % sample.len(), bytes::<2>(round as u64));
        match random[0] % 4 {
            0 => sample.truncate(at),
            1 => sample[at] = random[1],
            2 => sample[at] = b"0-9x,= ["[random[1] as usize % 8],
            _ => drop(sample.splice(at..at, *b"99999999999")),
        }
        [convict::parsers::words, convict::parsers::onnx, convict::parsers::stored]
            .iter()
            .for_each(|read| read(&sample));
    }
}
