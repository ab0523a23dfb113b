"""Name a bearing's fault from its geometry and the shaft's speed, with no training."""
