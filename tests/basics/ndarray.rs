//! Conversions to and from the views of `ndarray`.

use ndarray::{
    Array, Array3, ArrayD, ArrayView0, ArrayView2, ArrayView3, ArrayViewD, ArrayViewMut3, Axis, s,
};
use stridewise::{Conv, Error, Layout, Reference, View, ViewMut, Weights};

fn ramp() -> Array3<f32> {
    Array::from_shape_fn([2, 3, 4], |(i, j, k)| (12 * i + 4 * j + k) as f32)
}

#[test]
fn views_go_both_ways_without_a_copy() -> Result<(), Error> {
    let array = ramp();
    // Contiguous, and not at the start of its buffer.
    let part = array.slice(s![1.., 1.., ..]);
    let tensor: View<f32, 3> = part.try_into()?;
    assert_eq!(tensor.shape(), [1, 2, 4]);
    let back = ArrayView3::try_from(tensor)?;
    assert_eq!((back, back.as_ptr()), (part, part.as_ptr()));
    Ok(())
}

#[test]
fn writes_reach_the_array() -> Result<(), Error> {
    let mut array = ramp();
    let tensor: ViewMut<f32, 3> = array.view_mut().try_into()?;
    ArrayViewMut3::try_from(tensor)?[[1, 0, 2]] = -1.0;
    assert_eq!(array[[1, 0, 2]], -1.0);
    Ok(())
}

#[test]
fn scalars_empty_arrays_and_high_ranks_convert() -> Result<(), Error> {
    let scalar = ndarray::arr0(7);
    assert_eq!(ArrayView0::try_from(View::<_, 0>::try_from(scalar.view())?)?, scalar);

    let array = ramp();
    let empty: View<f32, 3> = array.slice(s![.., ..0, ..;2]).try_into()?;
    assert_eq!(ArrayView3::try_from(empty)?.shape(), [2, 0, 2]);

    let deep = ArrayD::from_shape_fn(vec![1, 2, 1, 3, 1, 2, 1, 2], |at| at[1] + 2 * at[7]);
    assert_eq!(ArrayViewD::try_from(View::<_, 8>::try_from(deep.view())?)?, deep);
    Ok(())
}

#[test]
fn arrays_in_another_order_or_with_gaps_are_refused() {
    let mut array = ramp();
    let row = array.slice(s![..1, ..1, ..]);
    let broadcast = row.broadcast([2, 3, 4]).unwrap();
    for view in [array.t(), array.slice(s![.., .., ..2]), array.slice(s![..;-1, .., ..]), broadcast]
    {
        let error = View::<_, 3>::try_from(view).unwrap_err();
        assert_eq!(error.to_string(), "tensor is not contiguous in row-major order");
    }
    let transposed = array.view_mut().reversed_axes();
    let error = ViewMut::<_, 3>::try_from(transposed).unwrap_err();
    assert_eq!(error.to_string(), "tensor is not contiguous in row-major order");

    let pool = stridewise::MaxPool::new([4, 3, 2], [1; 3]).plan();
    let error = pool.forward(&mut Reference, array.t(), &mut [0.0; 24]);
    assert_eq!(error.unwrap_err().to_string(), "input is not contiguous in row-major order");
}

#[test]
fn a_wrong_rank_or_length_is_refused() {
    let message = |tensor: View<u8, 2>| ArrayView2::try_from(tensor).unwrap_err().to_string();
    assert_eq!(message(View::new(&[0; 7], [2, 3])), "expected tensor length to be 6, but got 7");
    assert_eq!(
        message(View::new(&[], [0, usize::MAX])),
        "the size of the tensor is too large for this target"
    );
    assert_eq!(
        ArrayView2::try_from(View::new(&[0], [1])).unwrap_err().to_string(),
        "expected the number of shape entries to be 2, but got 1"
    );
    assert_eq!(
        View::<_, 4>::try_from(ramp().into_dyn().view()).unwrap_err().to_string(),
        "expected the number of shape entries to be 4, but got 3"
    );
}

#[test]
fn a_convolution_runs_on_arrays() -> Result<(), Error> {
    let (input, filter) = (ramp(), Array3::ones([1, 1, 4]));
    let layout = Layout::CHANNELS_LAST;
    let plan = Conv::new([2, 3, 4], layout, [1, 1, 4], layout).try_plan::<f32>()?;
    let mut output = Array3::zeros(plan.output_shape());
    let weights = Weights::new(filter.view().try_into()?, None);
    plan.forward(&mut Reference, input.view(), weights, output.view_mut())?;
    assert_eq!(output, input.sum_axis(Axis(2)).insert_axis(Axis(2)));
    Ok(())
}
