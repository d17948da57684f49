<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="convict" tests="123" failures="0" errors="0" skipped="118">
  <testsuite name="backends" tests="5" failures="0" errors="0">
    <testcase classname="backends" name="ort 1.32.0 judged cases">
    </testcase>
    <testcase classname="backends" name="ort:opt=off 1.32.0 judged cases">
    </testcase>
    <testcase classname="backends" name="openvino 2026.5.1 judged cases">
    </testcase>
    <testcase classname="backends" name="torch 2.15.0 judged cases">
    </testcase>
    <testcase classname="backends" name="cuda-host 0.1.0 judged cases">
    </testcase>
  </testsuite>
  <testsuite name="findings" tests="118" failures="0" errors="0" skipped="118">
    <testcase classname="openvino.MaxPool" name="openvino-wrong-20ef5454">
      <skipped message="known: A window of -inf gives the lowest finite value."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-wrong-3b171330">
      <skipped message="known: storage_order=1 transposes the Indices tensor instead of renumbering it."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-wrong-79601e16">
      <skipped message="known: A window that holds only the type&#39;s lowest value gets index 0."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-wrong-7d7f7a53">
      <skipped message="known: With Indices and dynamic spatial axes, the begin pad of SAME is lost."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-wrong-b119015b">
      <skipped message="known: ceil_mode is applied on top of SAME, which adds a window."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-wrong-3caff5f3">
      <skipped message="known: A pool whose rows pass 2^31 bytes gives wrong values, or an empty output."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-wrong-ea9c7d23">
      <skipped message="known: Indices wrap at 2^31."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-wrong-1d16fc10">
      <skipped message="known: A ceil_mode kernel larger than the input is refused, and with a dynamic shape the error is swallowed."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-wrong-2c6088f5">
      <skipped message="known: The ceil_mode window that starts past the input is kept at opset 22."/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-wrong-6d9c1f0c">
      <skipped message="known: With a Pad before it and dynamic axes, the node loses its SAME pads."/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-wrong-f4afcbea">
      <skipped message="known: With any padding, count_include_pad also counts the ceil_mode overhang."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-c0377fc8">
      <skipped message="known: y[0,0,0,0] is 1, expected 2.0000038 (2 of 2 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-655bdacd">
      <skipped message="known: The outputs of Conv windows that lie wholly in padding are never written, or get stray values."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-c400b03f">
      <skipped message="known: An infinite bfloat16 weight is taken as the highest finite float32."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-26069905">
      <skipped message="known: A Conv reads the wrong tap once its dilation steps over about 2^31 bytes."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-60723015">
      <skipped message="known: A Mul along a spatial axis before a padded Conv gives wrong values, as if it were folded into the weights."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-68c77672">
      <skipped message="known: With a Mul or an Add before a strided Conv of kernel 1, the stride is applied without the pads."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-9f89f787">
      <skipped message="known: With a dynamic shape, ConvTranspose ignores auto_pad."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-034e3ef8">
      <skipped message="known: With SAME_UPPER and output_shape, ConvTranspose puts the odd pad at the beginning."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-40f108fd">
      <skipped message="known: SAME gives a ConvTranspose too few outputs when the kernel is shorter than the stride."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-7e37e282">
      <skipped message="known: A grouped ConvTranspose loses the begin pad that output_shape implies."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-f0bc6cf6">
      <skipped message="known: A Pad before a ConvTranspose is joined with its pads wrongly, which changes the output."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-2c140978">
      <skipped message="known: With a dynamic shape, ConvTranspose crops by its pads, not by those that output_shape implies."/>
    </testcase>
    <testcase classname="openvino.LpPool" name="openvino-wrong-535bbaac">
      <skipped message="known: A window that ceil_mode cuts short is scaled as if it were whole."/>
    </testcase>
    <testcase classname="openvino.GlobalAveragePool" name="openvino-wrong-cb6f3441">
      <skipped message="known: With a batch, a constant for each channel after a 1-D GlobalAveragePool meets the wrong channels."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-wrong-f33ed8e9">
      <skipped message="known: A window of -inf gives the lowest finite value."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-wrong-8d121201">
      <skipped message="known: A pool&#39;s SAME pads are worked out without the dilation."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-wrong-e60d46ff">
      <skipped message="known: SAME gives too few outputs when the kernel is shorter than the stride."/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-wrong-2c3c2dbf">
      <skipped message="known: In a channels-last 3-D max pool, a window of -inf or of the lowest value gets an index outside it."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-crashes-78329180">
      <skipped message="known: After a swallowed error in a dynamic model, the next model in the process crashes."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-crashes-3607d8d6">
      <skipped message="known: A strided Conv with a bias crashes when its windows lie in the padding."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-crashes-37571c5b">
      <skipped message="known: An invalid node kills the process: input without a spatial axis."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-crashes-a0671cd1">
      <skipped message="known: An invalid node kills the process: kernel extent below 1."/>
    </testcase>
    <testcase classname="openvino.GlobalLpPool" name="openvino-crashes-7192988f">
      <skipped message="known: A Clip without bounds after a node that cannot be read kills the process, in place of an error."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-crashes-ae78d47d">
      <skipped message="known: With the optimiser, a 2-D pool of 8 channels divides by zero when its output size comes out as 0."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-crashes-65faf6a7">
      <skipped message="known: A 3-D ConvTranspose with an empty input kills the process."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-refuses-63da7a22">
      <skipped message="known: Kernel after dilation has size (dim: 2) larger than the data shape after padding (dim: 1) at axis 0."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-refuses-3ce9f362">
      <skipped message="known: Supported primitive descriptors list is empty for node: y type: Pooling"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-refuses-4bfa3fc9">
      <skipped message="known: offset is too big"/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-refuses-07d84739">
      <skipped message="known: Kernel after dilation is sometimes entirely in the padding area for axis 0 (dilated kernel dimension: 1, padding below dimension: 0, padding above dimension: 1) and this is not allowed."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-refuses-d42c7553">
      <skipped message="known: With an Add before a strided Conv of kernel 1, the stride is applied without the pads, and the next node is refused."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-dc3837d0">
      <skipped message="known: ConvTranspose with output_shape is refused when its spatial axes are dynamic."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-0c60aef8">
      <skipped message="known: ConvTranspose with output_shape is refused when its spatial axes are dynamic."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-6b02e68a">
      <skipped message="known: ConvTranspose with output_shape is refused when its spatial axes are dynamic."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-60e51aeb">
      <skipped message="known: Supported primitive descriptors list is empty for node: node type: Deconvolution"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-6e74a1bf">
      <skipped message="known: ConvTranspose with output_shape is refused when its spatial axes are dynamic."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-eb6aa442">
      <skipped message="known: ConvTranspose with output_shape is refused when its spatial axes are dynamic."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-69d6cf06">
      <skipped message="known: ConvTranspose with output_shape is refused when its spatial axes are dynamic."/>
    </testcase>
    <testcase classname="openvino.GlobalLpPool" name="openvino-refuses-f1588303">
      <skipped message="known: GlobalLpPool is refused when its batch is dynamic."/>
    </testcase>
    <testcase classname="openvino.MaxUnpool" name="openvino-refuses-791d08a7">
      <skipped message="known: MaxUnpool checks the size that its pads give, although output_shape replaces it."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-refuses-6c34380f">
      <skipped message="known: Calculated output dimension is negative. Check kernel_shape, pads, strides and dilations."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-refuses-6298a6e8">
      <skipped message="known: Pad should be smaller than kernel."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-refuses-0f2cf7b1">
      <skipped message="known: This is an invalid model. In Node, (&#34;InsertedPrecisionFreeCast_x&#34;, Cast, &#34;&#34;, -1) : (&#34;x&#34;: tensor(float16),) -&#62; (&#34;InsertedPrecisionFreeCast_x&#34;: tensor(float),) , Error Mismatched attribute type in &#39;InsertedPrecisionFreeCast_x : to&#39;. Expected: &#39;STRING&#39;, actual: &#39;INT&#39;"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-refuses-66a815da">
      <skipped message="known: The optimiser refuses Relu followed by Clip in float64."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-refuses-2175a4dd">
      <skipped message="known: padding values must be non-negative"/>
    </testcase>
    <testcase classname="ort.Conv" name="ort-refuses-db3f4805">
      <skipped message="known: Dilation not supported for AutoPadType::SAME_UPPER or AutoPadType::SAME_LOWER."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-refuses-ac35f189">
      <skipped message="known: The inferred shape of a ConvTranspose whose output_shape is shorter than its input lacks an axis, so the next node is refused."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-refuses-b8c9608f">
      <skipped message="known: The inferred shape of a ConvTranspose whose output_shape is shorter than its input lacks an axis, so the next node is refused."/>
    </testcase>
    <testcase classname="ort.MaxUnpool" name="ort-refuses-81dd4606">
      <skipped message="known: MaxUnpool checks the size that its pads give, although output_shape replaces it."/>
    </testcase>
    <testcase classname="ort:opt=off.ConvTranspose" name="ort-refuses-628a4715">
      <skipped message="known: The inferred shape of a ConvTranspose whose output_shape is shorter than its input lacks an axis, so the next node is refused."/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-refuses-b8a00e3f">
      <skipped message="known: Expected input_depth * input_height * input_width &#60;= std::numeric_limits&#60;integer_t&#62;::max() to be true, but got false. (Could this error message be improved? If so, please report an enhancement request to PyTorch.)"/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-refuses-32d21c48">
      <skipped message="known: max_pool1d() padding should be at most half of kernel size, but got padding=2 and kernel_size=3"/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-refuses-745bcca1">
      <skipped message="known: pad should be smaller than or equal to half of kernel size, but got kT: 1 kW: 3 kH: 1 padT: 0 padW: 2 padH: 0"/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-refuses-8e99c314">
      <skipped message="known: pad should be smaller than or equal to half of kernel size, but got padW = 2, padH = 0, kW = 3, kH = 1"/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-refuses-9b46f353">
      <skipped message="known: value cannot be converted to type int without overflow"/>
    </testcase>
    <testcase classname="torch.AveragePool" name="torch-refuses-e034230b">
      <skipped message="known: input image (T: 1 H: 1 W: 1) smaller than kernel size (kT: 1 kH: 1 kW: 2)"/>
    </testcase>
    <testcase classname="torch.AveragePool" name="torch-refuses-bff1f7ad">
      <skipped message="known: pad should be at most half of effective kernel size, but got pad=2, kernel_size=3 and dilation=1"/>
    </testcase>
    <testcase classname="torch.Conv" name="torch-refuses-3118191f">
      <skipped message="known: could not create a primitive"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-accepts-5d541595">
      <skipped message="known: returns 0x1x0 for negative output size"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-accepts-0b1b9873">
      <skipped message="known: returns 1x1x1 for negative pad"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-accepts-0bbeef43">
      <skipped message="known: returns 1x1x1 for pads of the wrong length"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-accepts-46eb4814">
      <skipped message="known: returns 1x1x1 for pads together with auto_pad"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-accepts-4b50104e">
      <skipped message="known: returns 1x1x1 for stride below 1"/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-accepts-bb7519cb">
      <skipped message="known: returns 1x1x1 for attribute not in the opset"/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-accepts-664e66b1">
      <skipped message="known: returns 1x1x1 for dilations of the wrong length"/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-accepts-3be106e9">
      <skipped message="known: returns 1x1x1 for type not in the opset"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-accepts-df97f0c0">
      <skipped message="known: returns 0x1x1 for dilation below 1"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-accepts-2b1426fa">
      <skipped message="known: returns 1x2x1 for bias not one value per filter"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-accepts-b18b5823">
      <skipped message="known: An invalid node is run: dilation below 1."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-accepts-e88db143">
      <skipped message="known: returns 1x1x1 for group below 1"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-accepts-c1eb0596">
      <skipped message="known: returns 1x1x1 for kernel extent below 1"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-accepts-161d8f55">
      <skipped message="known: returns 1x1x1 for kernel_shape differs from the weights"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-accepts-68a92ef9">
      <skipped message="known: returns 1x1x1 for kernel_shape of the wrong length"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-accepts-9c39225c">
      <skipped message="known: An invalid node is run: output_padding out of range."/>
    </testcase>
    <testcase classname="openvino.GlobalAveragePool" name="openvino-accepts-6cd6b0db">
      <skipped message="known: An invalid node is run: input without a spatial axis."/>
    </testcase>
    <testcase classname="openvino.MaxUnpool" name="openvino-accepts-75802bd3">
      <skipped message="known: An invalid node is run: index outside the output."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-accepts-4a174ec0">
      <skipped message="known: returns 1x1x0 for pads together with auto_pad"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-accepts-0793280d">
      <skipped message="known: returns 1x1x1 for pads together with auto_pad"/>
    </testcase>
    <testcase classname="ort.MaxUnpool" name="ort-accepts-e57d8526">
      <skipped message="known: An invalid node is run: negative pad."/>
    </testcase>
    <testcase classname="cuda-host.MaxPool" name="cuda-host-ambiguous-06b94983">
      <skipped message="known: returns 1x1x3 although it has a window with no input element"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-ambiguous-5af10d5d">
      <skipped message="known: the maximum starts at the lowest finite value"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-ambiguous-5026f824">
      <skipped message="known: ceil_mode is applied on top of auto_pad"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-ambiguous-468eed42">
      <skipped message="known: the window that starts past the input is kept"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-ambiguous-3206f4fc">
      <skipped message="known: an error is swallowed, and the output is left empty"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-ambiguous-635878b0">
      <skipped message="known: returns 1x1x3 although it has a window with no input element"/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-ambiguous-c4b7178c">
      <skipped message="known: refuses a window with no input element: Kernel after dilation is sometimes entirely in the padding area for axis 0 (dilated kernel dimension: 1, padding below dimension: 1, padding above dimension: 0) and this is not allowed."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-ambiguous-336dcf93">
      <skipped message="known: y[0,0,0] is inf, expected nan (1 of 1 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-ambiguous-57fd2704">
      <skipped message="known: It reads differently what the text leaves open: ConvTranspose&#39;s own pads before opset 11."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-ambiguous-09d2084d">
      <skipped message="known: It refuses what the text leaves open: ConvTranspose&#39;s own pads before opset 11."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-ambiguous-aaea7e7a">
      <skipped message="known: It reads differently what the text leaves open: output_padding of a stride or more."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-ambiguous-f74b5fa2">
      <skipped message="known: It reads differently what the text leaves open: output_shape longer than the windows reach."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-ambiguous-d9a22627">
      <skipped message="known: It refuses what the text leaves open: output_shape longer than the windows reach."/>
    </testcase>
    <testcase classname="openvino.MaxUnpool" name="openvino-ambiguous-7b034be5">
      <skipped message="known: It refuses what the text leaves open: MaxUnpool with another output_shape."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-ambiguous-7a4fde37">
      <skipped message="known: the maximum starts at the lowest finite value"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-ambiguous-fc77001a">
      <skipped message="known: ceil_mode is applied on top of auto_pad"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-ambiguous-99aa723f">
      <skipped message="known: shape 1x1x1, expected 1x1x0"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-ambiguous-ddcfe7f0">
      <skipped message="known: returns 1x1x1 although it has a window with no input element"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-ambiguous-91b838f3">
      <skipped message="known: refuses a window with no input element: Pad should be smaller than kernel."/>
    </testcase>
    <testcase classname="ort.AveragePool" name="ort-ambiguous-a4b63aa4">
      <skipped message="known: y[0,0,0] is 2, expected 1 (1 of 1 outputs differ)"/>
    </testcase>
    <testcase classname="ort.Conv" name="ort-ambiguous-31f3ece3">
      <skipped message="known: y[0,0,0,0] is inf, expected nan (1 of 1 outputs differ)"/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-ambiguous-d10af698">
      <skipped message="known: It reads differently what the text leaves open: ConvTranspose&#39;s own pads before opset 11."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-ambiguous-a3140bee">
      <skipped message="known: It refuses what the text leaves open: ConvTranspose&#39;s own pads before opset 11."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-ambiguous-f24ff5c5">
      <skipped message="known: It refuses what the text leaves open: output_padding of a stride or more."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-ambiguous-b0accac3">
      <skipped message="known: It refuses what the text leaves open: output_shape longer than the windows reach."/>
    </testcase>
    <testcase classname="ort.MaxUnpool" name="ort-ambiguous-c374db31">
      <skipped message="known: It refuses what the text leaves open: MaxUnpool with another output_shape."/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-ambiguous-a738316f">
      <skipped message="known: returns 1x1x1 although it has a window with no input element"/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-ambiguous-a7b9efea">
      <skipped message="known: refuses a window with no input element: max_pool1d() padding should be at most half of kernel size, but got padding=1 and kernel_size=1"/>
    </testcase>
    <testcase classname="torch.Conv" name="torch-ambiguous-2bc4e215">
      <skipped message="known: y[0,0,0] is 756, expected nan (2 of 4 outputs differ)"/>
    </testcase>
  </testsuite>
</testsuites>
