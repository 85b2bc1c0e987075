package main

servers contains resource if {
	some resource in input.resource_changes
	resource.change.after.input.size
}

deny contains message if {
	some server in servers
	not server.change.after.input.size in {"small", "medium"}
	message := sprintf("%s is %s, which needs an exception", [server.address, server.change.after.input.size])
}

warn contains message if {
	some server in servers
	not server.change.after.input.owner
	message := sprintf("%s has no owner", [server.address])
}
