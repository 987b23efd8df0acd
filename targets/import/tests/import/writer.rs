//! Writes model files that no converter would.

use flatbuffers::{FlatBufferBuilder, UnionWIPOffset, WIPOffset, field_index_to_field_offset};

pub const FLOAT32: i8 = 0;
pub const INT32: i8 = 2;
pub const UINT8: i8 = 3;
pub const INT8: i8 = 9;

#[derive(Clone, Default)]
pub struct Tensor {
    pub name: String,
    pub element: i8,
    pub shape: Vec<i32>,
    pub signature: Vec<i32>,
    pub scales: Vec<f32>,
    pub zero_points: Vec<i64>,
    pub data: Vec<u8>,
    pub variable: bool,
}

#[derive(Clone, Default)]
pub struct Operator {
    pub code: i32,
    pub custom: String,
    pub inputs: Vec<i32>,
    pub output: i32,
    /// The member of the union, and its fields. A small number also reads as a byte.
    pub options: (u8, Vec<i32>),
    /// A field of bytes that follows those.
    pub option_bytes: Option<Vec<u8>>,
}

#[derive(Clone, Default)]
pub struct Model {
    pub tensors: Vec<Tensor>,
    pub operators: Vec<Operator>,
    pub inputs: Vec<i32>,
    pub outputs: Vec<i32>,
    /// Whether operator codes are only in the byte that files had before 2020.
    pub old_codes: bool,
}

impl Model {
    /// A model with one input, which is tensor 0.
    pub fn new(element: i8, shape: &[i32]) -> Self {
        let mut model = Self { inputs: vec![0], ..Self::default() };
        model.tensor(element, shape, &[]);
        model
    }

    pub fn tensor(&mut self, element: i8, shape: &[i32], data: &[u8]) -> i32 {
        let (name, shape, data) = (format!("t{}", self.tensors.len()), shape.into(), data.into());
        let (scales, zero_points) = (vec![0.5], vec![0]);
        self.tensors.push(Tensor {
            name,
            element,
            shape,
            scales,
            zero_points,
            data,
            ..Tensor::default()
        });
        self.tensors.len() as i32 - 1
    }

    pub fn integers(&mut self, values: &[i32]) -> i32 {
        let data: Vec<_> = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.tensor(INT32, &[values.len() as i32], &data)
    }

    /// Adds an operator whose output has its first input's type, and becomes the model's output.
    pub fn apply(&mut self, code: i32, inputs: &[i32], options: (u8, &[i32])) -> i32 {
        let output = self.tensor(self.tensors[inputs[0] as usize].element, &[], &[]);
        let (inputs, options) = (inputs.into(), (options.0, options.1.into()));
        self.operators.push(Operator { code, inputs, output, options, ..Operator::default() });
        self.outputs = vec![output];
        output
    }

    pub fn bytes(&self) -> Vec<u8> {
        let file = &mut FlatBufferBuilder::new();
        let (mut buffers, mut tensors) = (vec![table(file, &[], &[])], Vec::new());
        for tensor in &self.tensors {
            let data = vector(file, &tensor.data);
            let quantization =
                [(2, vector(file, &tensor.scales)), (3, vector(file, &tensor.zero_points))];
            let offsets = [
                (0, vector(file, &tensor.shape)),
                (3, file.create_string(&tensor.name).as_union_value()),
                (4, table(file, &[], &quantization)),
                (7, vector(file, &tensor.signature)),
            ];
            let numbers = [
                (1, tensor.element.into()),
                (2, buffers.len() as i32),
                (5, tensor.variable.into()),
            ];
            tensors.push(table(file, &numbers, &offsets));
            buffers.push(table(file, &[], &[(0, data)]));
        }
        let (mut codes, mut operators) = (Vec::new(), Vec::new());
        for Operator { code, custom, inputs, output, options, option_bytes } in &self.operators {
            let fields: Vec<_> = (0..).zip(options.1.iter().copied()).collect();
            let bytes =
                option_bytes.as_ref().map(|bytes| (fields.len() as u16, vector(file, bytes)));
            let offsets = [
                (1, vector(file, inputs)),
                (2, vector(file, &[*output])),
                (4, table(file, &fields, bytes.as_slice())),
            ];
            operators.push(table(
                file,
                &[(0, codes.len() as i32), (3, options.0.into())],
                &offsets,
            ));
            let custom = file.create_string(custom).as_union_value();
            let numbers = [(0, (*code).min(127)), (3, if self.old_codes { 0 } else { *code })];
            codes.push(table(file, &numbers, &[(1, custom)]));
        }
        let graph = [
            (0, vector(file, &tensors)),
            (1, vector(file, &self.inputs)),
            (2, vector(file, &self.outputs)),
            (3, vector(file, &operators)),
        ];
        let graph = table(file, &[], &graph);
        let root =
            [(1, vector(file, &codes)), (2, vector(file, &[graph])), (4, vector(file, &buffers))];
        let root = table(file, &[(0, 3)], &root);
        file.finish(root, Some("TFL3"));
        file.finished_data().to_vec()
    }
}

type Offset = WIPOffset<UnionWIPOffset>;

fn vector<T: flatbuffers::Push<Output: 'static>>(
    file: &mut FlatBufferBuilder,
    items: &[T],
) -> Offset {
    file.create_vector(items).as_union_value()
}

fn table(
    file: &mut FlatBufferBuilder,
    numbers: &[(u16, i32)],
    offsets: &[(u16, Offset)],
) -> Offset {
    let start = file.start_table();
    for &(field, number) in numbers {
        file.push_slot_always(field_index_to_field_offset(field), number);
    }
    for &(field, offset) in offsets {
        file.push_slot_always(field_index_to_field_offset(field), offset);
    }
    file.end_table(start).as_union_value()
}
