function(name) {
  input: { name: name, retention_days: 7, owner: std.stripChars(importstr 'owner.txt', '\n') },
}
