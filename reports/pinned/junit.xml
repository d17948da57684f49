<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="convict" tests="74" failures="0" errors="0" skipped="69">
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
  <testsuite name="findings" tests="69" failures="0" errors="0" skipped="69">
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
    <testcase classname="openvino.AveragePool" name="openvino-wrong-f4afcbea">
      <skipped message="known: With any padding, count_include_pad also counts the ceil_mode overhang."/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-wrong-656bfe75">
      <skipped message="known: A pad as wide as the kernel is refused, and with a dynamic shape the error is swallowed."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-261abdd5">
      <skipped message="known: Infinite bfloat16 weights give an infinity where the products cancel to NaN."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-fbc360fd">
      <skipped message="known: y[0,0,0,0] is 1e-45, expected 0 (1 of 3 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-f9c3c867">
      <skipped message="known: A 3-D Conv with a dilation on an axis of kernel extent 1 drops taps."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-a213601c">
      <skipped message="known: A dilated Conv gives wrong values once its input reaches 2^32 bytes."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-wrong-f33ed8e9">
      <skipped message="known: A window of -inf gives the lowest finite value."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-wrong-8d121201">
      <skipped message="known: A pool&#39;s SAME pads are worked out without the dilation."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-crashes-78329180">
      <skipped message="known: After a swallowed error in a dynamic model, the next model in the process crashes."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-crashes-3607d8d6">
      <skipped message="known: A strided Conv with a bias crashes when its windows lie in the padding."/>
    </testcase>
    <testcase classname="ort.AveragePool" name="ort-crashes-18018376">
      <skipped message="known: SIGSEGV"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-refuses-63da7a22">
      <skipped message="known: Kernel after dilation has size (dim: 2) larger than the data shape after padding (dim: 1) at axis 0."/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-refuses-3ce9f362">
      <skipped message="known: Supported primitive descriptors list is empty for node: y type: Pooling"/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-refuses-07d84739">
      <skipped message="known: Kernel after dilation is sometimes entirely in the padding area for axis 0 (dilated kernel dimension: 1, padding below dimension: 0, padding above dimension: 1) and this is not allowed."/>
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
    <testcase classname="ort.MaxPool" name="ort-refuses-2175a4dd">
      <skipped message="known: padding values must be non-negative"/>
    </testcase>
    <testcase classname="ort.Conv" name="ort-refuses-db3f4805">
      <skipped message="known: Dilation not supported for AutoPadType::SAME_UPPER or AutoPadType::SAME_LOWER."/>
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
    <testcase classname="ort.MaxPool" name="ort-accepts-0793280d">
      <skipped message="known: returns 1x1x1 for pads together with auto_pad"/>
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
