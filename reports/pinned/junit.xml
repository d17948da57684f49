<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="convict" tests="141" failures="0" errors="0" skipped="136">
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
  <testsuite name="findings" tests="136" failures="0" errors="0" skipped="136">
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
    <testcase classname="openvino.AveragePool" name="openvino-wrong-36f5a957">
      <skipped message="known: shape 1x1x1, expected 1x1x2"/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-wrong-f4afcbea">
      <skipped message="known: With any padding, count_include_pad also counts the ceil_mode overhang."/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-wrong-656bfe75">
      <skipped message="known: A pad as wide as the kernel is refused, and with a dynamic shape the error is swallowed."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-14f676b9">
      <skipped message="known: y[0,0,0,0] is 1.305771e36, expected 0 (1 of 3 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-9df7ceac">
      <skipped message="known: y[0,0,0,0] is -inf, expected nan (1 of 1 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-fbc360fd">
      <skipped message="known: A Conv window that lies wholly in the padding reads uninitialised memory."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-655bdacd">
      <skipped message="known: A Conv window that lies wholly in the padding gives stray values instead of 0."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-69d32b36">
      <skipped message="known: shape 1x1x2x2, expected 1x1x1x2"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-f9c3c867">
      <skipped message="known: A 3-D Conv with a dilation on an axis of kernel extent 1 drops taps."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-6d9c1f0c">
      <skipped message="known: shape 1x1x1, expected 1x1x2"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-261abdd5">
      <skipped message="known: Infinite bfloat16 weights give an infinity where the products cancel to NaN."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-96ed0919">
      <skipped message="known: y[0,1,0] is -inf, expected nan (1 of 2 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-a213601c">
      <skipped message="known: A dilated Conv gives wrong values once its input reaches 2^32 bytes."/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-60723015">
      <skipped message="known: y[0,0,0] is -6, expected 4 (1 of 2 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-e449abcd">
      <skipped message="known: shape 1x1x2, expected 1x1x1"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-68c77672">
      <skipped message="known: shape 1x1x2, expected 1x1x1"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-wrong-5a194466">
      <skipped message="known: y[0,0,1] is 2, expected -6 (1 of 2 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-9f89f787">
      <skipped message="known: shape 1x1x2, expected 1x1x1"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-c70884b6">
      <skipped message="known: y[0,0,1] is inf, expected nan (1 of 3 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-f0bc6cf6">
      <skipped message="known: shape 1x1x2, expected 1x1x3"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-b1ef7d03">
      <skipped message="known: shape 1x1x2, expected 1x1x3"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-2c140978">
      <skipped message="known: y[0,0,0] is 1, expected 2 (1 of 1 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-wrong-425a62b7">
      <skipped message="known: shape 1x1x0, expected 1x1x1"/>
    </testcase>
    <testcase classname="openvino.LpPool" name="openvino-wrong-535bbaac">
      <skipped message="known: y[0,0,1] is 4.2426405, expected 3 (1 of 2 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.GlobalAveragePool" name="openvino-wrong-cb6f3441">
      <skipped message="known: y[0,1,0] is 7, expected -5 (2 of 4 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.GlobalAveragePool" name="openvino-wrong-7c09f33d">
      <skipped message="known: y[0,1,0] is 2.0000033, expected -60.99892 (2 of 4 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.GlobalAveragePool" name="openvino-wrong-36ab7706">
      <skipped message="known: y[0,1,0] is 4, expected -6 (2 of 4 outputs differ)"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-wrong-f33ed8e9">
      <skipped message="known: A window of -inf gives the lowest finite value."/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-wrong-8d121201">
      <skipped message="known: A pool&#39;s SAME pads are worked out without the dilation."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-wrong-e60d46ff">
      <skipped message="known: shape 1x1x1, expected 1x1x2"/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-wrong-2c3c2dbf">
      <skipped message="known: In a channels-last 3-D pool, a window of -inf gets an index outside it."/>
    </testcase>
    <testcase classname="torch.MaxPool" name="torch-wrong-68d512fc">
      <skipped message="known: indices[0,0,1,0,0] is 0, expected 1 (1 of 2 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.MaxPool" name="openvino-crashes-78329180">
      <skipped message="known: After a swallowed error in a dynamic model, the next model in the process crashes."/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-crashes-deac1075">
      <skipped message="known: SIGSEGV"/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-crashes-0b406f4e">
      <skipped message="known: SIGSEGV"/>
    </testcase>
    <testcase classname="openvino.AveragePool" name="openvino-crashes-29833bff">
      <skipped message="known: SIGSEGV"/>
    </testcase>
    <testcase classname="openvino.Conv" name="openvino-crashes-3607d8d6">
      <skipped message="known: A strided Conv with a bias crashes when its windows lie in the padding."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-crashes-37571c5b">
      <skipped message="known: SIGSEGV on an invalid node (input without a spatial axis)"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-crashes-a0671cd1">
      <skipped message="known: SIGSEGV on an invalid node (kernel extent below 1)"/>
    </testcase>
    <testcase classname="openvino.GlobalLpPool" name="openvino-crashes-7192988f">
      <skipped message="known: SIGSEGV"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-crashes-c64397a5">
      <skipped message="known: SIGSEGV"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-crashes-ae78d47d">
      <skipped message="known: With the optimiser, a 2-D pool of 8 channels divides by zero when its output size comes out as 0."/>
    </testcase>
    <testcase classname="ort.AveragePool" name="ort-crashes-18018376">
      <skipped message="known: SIGSEGV"/>
    </testcase>
    <testcase classname="ort.AveragePool" name="ort-crashes-e4994cc1">
      <skipped message="known: SIGFPE"/>
    </testcase>
    <testcase classname="ort.AveragePool" name="ort-crashes-0ccce22a">
      <skipped message="known: SIGFPE"/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-crashes-65faf6a7">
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
    <testcase classname="openvino.Conv" name="openvino-refuses-d42c7553">
      <skipped message="known: Argument shapes are inconsistent."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-dc3837d0">
      <skipped message="known: Can not clone DnnlBlockedMemoryDesc with dims: {64, 1, 6148914691236517206}"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-0c60aef8">
      <skipped message="known: Can&#39;t clone desc if new dims are undefined"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-6d110bc1">
      <skipped message="known: ParameterMismatch: Can not clone with new dims. Descriptor&#39;s shape: {0 - ?, 1, 2 - ?, 0 - ?, 0 - ?} is incompatible with provided dimensions: {64, 1, 1, 1, 1}."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-6b02e68a">
      <skipped message="known: ParameterMismatch: Can not clone with new dims. Descriptor&#39;s shape: {0 - ?, 1, 2 - ?, 0 - ?} is incompatible with provided dimensions: {64, 1, 1, 1}."/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-6e74a1bf">
      <skipped message="known: Supported primitive descriptors list is empty for node: y type: Deconvolution"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-eb6aa442">
      <skipped message="known: Unexpected: Cannot calculate order from undefined dims or strides"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-refuses-69d6cf06">
      <skipped message="known: could not create a primitive descriptor for the deconvolution forward propagation primitive. Run workload with environment variable ONEDNN_VERBOSE=all to get additional diagnostic information."/>
    </testcase>
    <testcase classname="openvino.GlobalLpPool" name="openvino-refuses-f1588303">
      <skipped message="known: First dimension of input data must be static"/>
    </testcase>
    <testcase classname="openvino.MaxUnpool" name="openvino-refuses-e1e499f7">
      <skipped message="known: MaxUnpool inferred output dimension must be positive and fit in int64. Got input shape: [?,1,1]"/>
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
      <skipped message="known: Unexpected data type for Clip &#39;min&#39; input of 11"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-refuses-2175a4dd">
      <skipped message="known: padding values must be non-negative"/>
    </testcase>
    <testcase classname="ort.Conv" name="ort-refuses-db3f4805">
      <skipped message="known: Dilation not supported for AutoPadType::SAME_UPPER or AutoPadType::SAME_LOWER."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-refuses-ac35f189">
      <skipped message="known: Node (neighbour1) Op (BatchNormalization) [ShapeInferenceError] Dimension mismatch in unification between 1 and 2"/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-refuses-b8c9608f">
      <skipped message="known: Node (neighbour0) Op (Add) [ShapeInferenceError] Incompatible dimensions"/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-refuses-76556143">
      <skipped message="known: in shapes in the model."/>
    </testcase>
    <testcase classname="ort.MaxUnpool" name="ort-refuses-81dd4606">
      <skipped message="known: Compute Computed output dimension is not positive for axis 2. Check kernel_shape, strides, and pads attributes."/>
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
      <skipped message="known: returns 0x1x1 for dilation below 1"/>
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
      <skipped message="known: returns 1x1x2 for output_padding out of range"/>
    </testcase>
    <testcase classname="openvino.GlobalAveragePool" name="openvino-accepts-6cd6b0db">
      <skipped message="known: returns 1x1 for input without a spatial axis"/>
    </testcase>
    <testcase classname="openvino.MaxUnpool" name="openvino-accepts-75802bd3">
      <skipped message="known: returns 1x2x3 for index outside the output"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-accepts-4a174ec0">
      <skipped message="known: returns 1x1x0 for pads together with auto_pad"/>
    </testcase>
    <testcase classname="ort.MaxPool" name="ort-accepts-0793280d">
      <skipped message="known: returns 1x1x1 for pads together with auto_pad"/>
    </testcase>
    <testcase classname="ort.MaxUnpool" name="ort-accepts-e57d8526">
      <skipped message="known: returns 1x1x2 for negative pad"/>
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
      <skipped message="known: y[0,0,0] is 1, expected 2 (1 of 1 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-ambiguous-09d2084d">
      <skipped message="known: refuses ConvTranspose&#39;s own pads before opset 11: Unexpected: Cannot calculate order from undefined dims or strides"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-ambiguous-aaea7e7a">
      <skipped message="known: y[0,0,0] is 1, expected 2 (1 of 1 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-ambiguous-f74b5fa2">
      <skipped message="known: y[0,0,0,0] is 1, expected 2 (2 of 4 outputs differ)"/>
    </testcase>
    <testcase classname="openvino.ConvTranspose" name="openvino-ambiguous-d9a22627">
      <skipped message="known: refuses output_shape longer than the windows reach: Can&#39;t clone desc if new dims are undefined"/>
    </testcase>
    <testcase classname="openvino.MaxUnpool" name="openvino-ambiguous-7b034be5">
      <skipped message="known: refuses MaxUnpool with another output_shape: MaxUnpool &#39;output_shape&#39; must not be smaller than the inferred shape. Got: [ 1, 1, 1 ], inferred: [ 1, 1, 3 ]"/>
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
      <skipped message="known: shape 1x1x1, expected 1x1x2"/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-ambiguous-a3140bee">
      <skipped message="known: refuses ConvTranspose&#39;s own pads before opset 11: This is an invalid model. In Node, (&#34;InsertedPrecisionFreeCast_x&#34;, Cast, &#34;&#34;, -1) : (&#34;x&#34;: tensor(float16),) -&#62; (&#34;InsertedPrecisionFreeCast_x&#34;: tensor(float),) , Error Mismatched attribute type in &#39;InsertedPrecisionFreeCast_x : to&#39;. Expected: &#39;STRING&#39;, actual: &#39;INT&#39;"/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-ambiguous-f24ff5c5">
      <skipped message="known: refuses output_padding of a stride or more: Computed output shape is inconsistent with input spatial dimensions. output_padding (1) may be too large for stride (1). Expected input size 2 but got 1."/>
    </testcase>
    <testcase classname="ort.ConvTranspose" name="ort-ambiguous-b0accac3">
      <skipped message="known: refuses output_shape longer than the windows reach: Explicit output_shape is inconsistent with input spatial dimensions and convolution parameters. Expected input size 2 but got 1 (output_size=2, kernel=1, stride=1, dilation=1, output_padding=0)."/>
    </testcase>
    <testcase classname="ort.MaxUnpool" name="ort-ambiguous-c374db31">
      <skipped message="known: refuses MaxUnpool with another output_shape: Compute output_shape is smaller than minimum required. output_shape:{1,1,1} inferred output shape:{1,1,2}"/>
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
