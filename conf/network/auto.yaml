_target_: rltrain.networks.Network
hidden: [128, 128] # The widths of the hidden layers, after any encoder.
activation: relu # relu, tanh, elu, gelu or silu.
layer_norm: false # LayerNorm before each hidden activation.
init: uniform # uniform (PyTorch's own), orthogonal, xavier or he.
encoder: # Built for each image, or for the vector if there is no image. null flattens everything.
  _target_: rltrain.networks.auto_encoder
channels: auto # Where an image has its channels: auto, first or last.
memory: null # lstm or gru adds a recurrent layer after the hidden layers.
memory_size: 64 # The width of the recurrent layer.
residual: false # Each hidden width is a residual block, not a layer.
expansion: 4 # A residual block widens its input by this factor.
set_width: 48 # The width of the code of each element of a set.
set_rounds: 2 # The times that each element hears from the rest of its set, and from its neighbours in a graph.
