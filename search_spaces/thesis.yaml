# The experiment of Mohan (2020): one pass through an RBM, at each layer of four backbones.
name: thesis
dataset: ogbn-arxiv
backbones: [mlp, node2vec, gcn, sage]
layers: [0, 1, 2, 3]
denoisers:
  rbm:
    hidden: [1024, 4096]
    cd_steps: 1
    batch_size: 64
    steps: 50000
    readout: sample
noise:
  x_kinds: [corrupt, blank]
  n_x: [0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100]
  a_kinds: [corrupt, blank]
  n_a: [0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100]
search: {sampler: grid}
seeds: [0]
