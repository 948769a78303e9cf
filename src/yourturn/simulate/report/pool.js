keepDrawn(() => {
  drawOverTime("replicas", "replicas");
  drawOverTime("training", "training_gpus");
  drawOverTime("depth", "waiting");
});
