envs: [dev, prod]
replicas: { dev: 1, prod: 3 }
