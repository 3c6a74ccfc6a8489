greeting: Hej
replicas: 2
