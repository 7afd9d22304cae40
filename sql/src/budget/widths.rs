//! How many bytes rows and values take once they are copied.

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;

/// Whether one value of this type can be far larger than another.
pub(crate) fn has_any_size(of: &DataType) -> bool {
    !of.is_primitive() && !matches!(of, DataType::Boolean | DataType::Null)
}

/// The bytes of an array's own rows, which may be a small part of the memory that it points into.
pub(super) fn own_bytes(array: &ArrayRef) -> usize {
    if let Some(lists) = array.as_list_opt::<i32>()
        && let [first, .., last] = *lists.value_offsets()
    {
        let items = lists.values().slice(first as usize, (last - first) as usize);
        return size_of_val(lists.value_offsets()) + own_bytes(&items);
    }
    // The size of a slice of views leaves out the bytes that they point to.
    let viewed = match array.data_type() {
        DataType::Utf8View => array.as_string_view().total_buffer_bytes_used(),
        DataType::BinaryView => array.as_binary_view().total_buffer_bytes_used(),
        _ => 0,
    };
    let all = array.get_buffer_memory_size();
    viewed + array.to_data().get_slice_memory_size().map_or(all, |own| own.min(all))
}

/// The bytes of an average row, and never 0.
pub(super) fn width(batch: &RecordBatch) -> usize {
    batch.columns().iter().map(own_bytes).sum::<usize>() / batch.num_rows().max(1) + 1
}

/// Adds the bytes of each value of `array` to those of its row. Kinds that seldom differ much go by their average.
pub(super) fn add_widths(array: &ArrayRef, rows: &mut [usize]) {
    fn add(rows: &mut [usize], widths: impl Iterator<Item = usize>) {
        for (row, width) in rows.iter_mut().zip(widths) {
            *row += width;
        }
    }
    match array.data_type() {
        DataType::Utf8 => add(rows, array.as_string::<i32>().offsets().lengths()),
        DataType::LargeUtf8 => add(rows, array.as_string::<i64>().offsets().lengths()),
        DataType::Utf8View => add(rows, array.as_string_view().lengths().map(|bytes| bytes as usize)),
        DataType::Binary => add(rows, array.as_binary::<i32>().offsets().lengths()),
        DataType::LargeBinary => add(rows, array.as_binary::<i64>().offsets().lengths()),
        DataType::BinaryView => add(rows, array.as_binary_view().lengths().map(|bytes| bytes as usize)),
        DataType::List(_) => add(rows, array.as_list::<i32>().iter().map(|items| items.as_ref().map_or(0, own_bytes))),
        DataType::Struct(_) => {
            for field in array.as_struct().columns() {
                add_widths(field, rows);
            }
        }
        _ => add(rows, std::iter::repeat(own_bytes(array) / array.len().max(1))),
    }
}

/// The bytes of a text, an array or the like, and 0 for a value of a fixed size.
pub(crate) fn value_bytes(value: &ScalarValue) -> usize {
    use ScalarValue::*;
    match value {
        Utf8(Some(text)) | LargeUtf8(Some(text)) | Utf8View(Some(text)) => text.len(),
        Binary(Some(bytes)) | LargeBinary(Some(bytes)) | BinaryView(Some(bytes)) => bytes.len(),
        List(_) | LargeList(_) | FixedSizeList(_) | Struct(_) | Map(_) => {
            value.to_array().as_ref().map_or(0, own_bytes)
        }
        _ => 0,
    }
}
