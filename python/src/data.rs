//! Copies Python's examples and labels into the library's [`InMemoryData`], and its numbers back.

use pyo3::{
    buffer::PyBuffer,
    exceptions::PyTypeError,
    prelude::*,
    types::{PyByteArray, PyString},
};
use tapegrad::{InMemoryData, Label, Observation};

/// A `tapegrad._examples.Examples`, which says what each `kind` has as its `contents`.
#[derive(FromPyObject)]
pub struct PyExamples<'py> {
    kind: Bound<'py, PyString>,
    contents: Bound<'py, PyAny>,
    columns: Vec<String>,
    labels: Option<Vec<Bound<'py, PyAny>>>,
    classes: Vec<String>,
    class_type: Option<String>,
}

impl PyExamples<'_> {
    pub fn into_data(self) -> PyResult<InMemoryData> {
        let Self { kind, contents, columns, labels, classes, class_type } = self;
        let data = match kind.to_str()? {
            "rows" => InMemoryData::rows(along_first_axis(&contents)?),
            "array" => InMemoryData::series(along_first_axis(&contents)?, last_axis(&contents)?),
            "series" => InMemoryData::series(each_array(&contents)?, last_axis(&contents.get_item(0)?)?),
            "flat series" => InMemoryData::new(each_array(&contents)?.into_iter().map(Observation::Readings)),
            "texts" => {
                InMemoryData::new(contents.extract::<Vec<String>>()?.into_iter().map(Observation::Text))
            }
            "text" => InMemoryData::text(contents.extract()?),
            "records" => InMemoryData::json_lines(contents.extract()?),
            other => return Err(PyTypeError::new_err(format!("{other:?} is no kind of examples"))),
        };
        let data = data.named("X").with_columns(columns).with_classes(classes).with_class_type(class_type);
        let Some(labels) = labels else { return Ok(data) };
        Ok(data.with_labels(labels.iter().map(label_of).collect::<PyResult<_>>()?))
    }
}

fn label_of(label: &Bound<'_, PyAny>) -> PyResult<Label> {
    if label.is_instance_of::<PyString>() {
        label.extract().map(Label::Class)
    } else {
        label.extract().map(Label::Number)
    }
}

/// The values of `array[0]`, `array[1]` and so on.
fn along_first_axis(array: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<f64>>> {
    let buffer = PyBuffer::<f64>::get(array)?;
    let length: usize = buffer.shape()[1..].iter().product();
    let values = buffer.to_vec(array.py())?;
    Ok((0..buffer.shape()[0]).map(|index| values[index * length..][..length].into()).collect())
}

/// The values of each array in a list.
fn each_array(arrays: &Bound<'_, PyAny>) -> PyResult<Vec<Vec<f64>>> {
    arrays.try_iter()?.map(|array| PyBuffer::get(&array?)?.to_vec(arrays.py())).collect()
}

fn last_axis(array: &Bound<'_, PyAny>) -> PyResult<usize> {
    Ok(PyBuffer::<f64>::get(array)?.shape().last().copied().unwrap_or(0))
}

/// `values` as bytes that `numpy.frombuffer` takes over.
pub fn as_bytearray<'py>(py: Python<'py>, values: &[f64]) -> Bound<'py, PyByteArray> {
    PyByteArray::new(py, &double_bytes(values))
}

/// The bytes of `values` as `f32`, or as `f64` if that would round any.
pub fn shortest_bytes(values: &[f64]) -> Vec<u8> {
    let singles = values.iter().map(|&value| value as f32);
    if singles.clone().map(f64::from).eq(values.iter().copied()) {
        Vec::from_iter(singles.map(f32::to_ne_bytes)).into_flattened()
    } else {
        double_bytes(values)
    }
}

fn double_bytes(values: &[f64]) -> Vec<u8> {
    Vec::from_iter(values.iter().map(|value| value.to_ne_bytes())).into_flattened()
}
