"""Azure, through its own asynchronous SDKs.

connection = azure.connect(credentials, namespace="team-a")
cluster = await Clusters(connection).get("group", "name")

Each service is imported from its own module, so that a system loads only the SDKs that it uses.
"""
