envs: [prod]
replicas: { prod: 1 }
