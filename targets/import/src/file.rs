//! The parts of TensorFlow Lite's schema that describe a graph.

use crate::table::{Reader, Table};
use crate::{MAX_FILE_LEN, MAX_OPERATORS, MAX_PORTS, MAX_TENSORS, Result, names};

/// The first subgraph of a file. Every index of a tensor is in range.
pub struct Model<'a> {
    pub tensors: Vec<Tensor<'a>>,
    pub operators: Vec<Operator<'a>>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
}

pub struct Tensor<'a> {
    pub name: String,
    /// The schema's name for the type of its elements.
    pub element: String,
    /// A size that is known only at run time is −1.
    pub shape: Vec<i32>,
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    pub quantized_axis: i32,
    /// Empty unless it is a constant.
    pub data: &'a [u8],
    /// What keeps it from being a plain array.
    pub oddity: Option<&'static str>,
}

pub struct Operator<'a> {
    /// The schema's name for it.
    pub name: String,
    /// An optional input that is left out is `None`.
    pub inputs: Vec<Option<usize>>,
    pub outputs: Vec<usize>,
    options_type: u8,
    options: Table<'a>,
}

impl<'a> Operator<'a> {
    /// The options, if they are this member of the schema's union, and else the defaults.
    pub fn options(&self, member: u8) -> Table<'a> {
        self.options.only_if(self.options_type == member)
    }
}

/// Reads a file, and hands its model to `visit`.
pub fn read<T>(bytes: &[u8], visit: impl for<'a> FnOnce(&'a Model<'a>) -> Result<T>) -> Result<T> {
    require!(bytes.len() <= MAX_FILE_LEN, "the file is past the limit of {MAX_FILE_LEN} bytes");
    require!(bytes.get(4..8) == Some(b"TFL3"), "not a .tflite file: it lacks the mark `TFL3`");
    let reader = Reader::new(bytes);
    let root = reader.root()?;
    let version = root.get::<u32>(0)?;
    require!(version == 3, "the schema's version is {version}, and only 3 is supported");

    let codes = root.tables(1, "operator codes", 2 * MAX_OPERATORS)?;
    let codes = all(codes, operator_name)?;
    let buffers = root.tables(4, "buffers", 2 * MAX_TENSORS)?;
    let buffers = all(buffers, |table| buffer(&reader, table))?;
    let Some(&graph) = root.tables(2, "subgraphs", MAX_OPERATORS)?.first() else {
        refuse!("the model has no graph")
    };

    let tensors = all(graph.tables(0, "tensors", MAX_TENSORS)?, |table| tensor(table, &buffers))?;
    let index = |index: i32| pick("tensor", &tensors, index.into()).map(|_| index as usize);
    let operators = all(graph.tables(3, "operators", MAX_OPERATORS)?, |table| {
        let optional = |input| (input != -1).then(|| index(input)).transpose();
        Ok(Operator {
            name: pick("operator code", &codes, table.get::<u32>(0)?.into())?.clone(),
            inputs: all(table.numbers(1)?, optional)?,
            outputs: all(table.numbers(2)?, index)?,
            options_type: table.get(3)?,
            options: table.table(4)?,
        })
    })?;
    let (inputs, outputs) = (all(graph.numbers(1)?, index)?, all(graph.numbers(2)?, index)?);
    let ports = inputs.len() + outputs.len();
    require!(
        ports <= MAX_PORTS,
        "the model has {ports} inputs and outputs, and the limit is {MAX_PORTS}"
    );
    visit(&Model { tensors, operators, inputs, outputs })
}

fn operator_name(table: Table) -> Result<String> {
    // Old files have only the byte, and new ones hold 127 there for the codes past that.
    let name = names::operator(table.get::<i32>(3)?.max(table.get::<i8>(0)?.into()));
    Ok(if name == "CUSTOM" { format!("CUSTOM {}", names::quoted(&table.text(1)?)) } else { name })
}

fn buffer<'a>(reader: &Reader<'a>, table: Table<'a>) -> Result<&'a [u8]> {
    let number = |field| table.get::<u64>(field).map(|n| n.try_into().unwrap_or(usize::MAX));
    match number(1)? {
        0 | 1 => table.bytes(0),
        // The data lies after the flatbuffer.
        offset => reader.range(offset, number(2)?),
    }
}

fn tensor<'a>(table: Table<'a>, buffers: &[&'a [u8]]) -> Result<Tensor<'a>> {
    let (quantization, signature) = (table.table(4)?, table.numbers(7)?);
    let oddities = [
        (table.flag(5)?, "a variable"),
        (table.has(6)?, "sparse"),
        (table.get::<u32>(10)? != 0, "stored in another file"),
        (quantization.flag(4)?, "quantized by blocks or in a custom way"),
    ];
    Ok(Tensor {
        name: table.text(3)?,
        element: names::element(table.get::<i8>(1)?.into()),
        shape: if signature.is_empty() { table.numbers(0)? } else { signature },
        scales: quantization.numbers(2)?,
        zero_points: quantization.numbers(3)?,
        quantized_axis: quantization.get(6)?,
        data: match table.get::<u32>(2)? {
            0 => &[],
            index => pick("buffer", buffers, index.into())?,
        },
        oddity: oddities.into_iter().find_map(|(applies, what)| applies.then_some(what)),
    })
}

fn all<T, U>(items: Vec<T>, convert: impl FnMut(T) -> Result<U>) -> Result<Vec<U>> {
    items.into_iter().map(convert).collect()
}

fn pick<'a, T>(what: &str, items: &'a [T], index: i64) -> Result<&'a T> {
    let Some(item) = usize::try_from(index).ok().and_then(|index| items.get(index)) else {
        refuse!("the file is corrupt: it names {what} {index}, but has {}", items.len())
    };
    Ok(item)
}
