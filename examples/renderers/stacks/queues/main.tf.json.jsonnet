local queue = import '../../lib/queue.libsonnet';
local env = std.extVar('tfgraph').env;

{
  terraform: { required_version: '>= 1.5' },
  resource: {
    terraform_data: { ['queue_%d' % n]: queue('%s-%d' % [env.name, n]) for n in std.range(1, env.size) },
  },
}
