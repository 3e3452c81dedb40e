package sprites

const (
	runCommand = "command.run"
	fileFields = "path:target workingDir:dir asRoot:as_root recursive"
	moveFields = "source:target dest workingDir:dir asRoot:as_root recursive"
	sizeFields = "cpus memory_bytes disk_bytes"
)

// operations has the routes by method and path, in which ~ is a machine: one in the
// API's path, or the one that a socket belongs to. The names are a contract, and
// docs/audit.md lists them.
var operations = map[string]operation{
	"GET /v1/sprites":  {name: "machine.list"},
	"POST /v1/sprites": {name: "machine.create", body: "name:machine image runtime:image isolation labels volumes url_settings " + sizeFields},
	"GET ~":            {name: "machine.get"},
	"PUT ~":            {name: "machine.update", body: "labels clear_labels url_settings self_forks self_checkpoints"},
	"DELETE ~":         {name: "machine.destroy"},
	"POST ~/pause":     {name: "machine.pause"},
	"POST ~/hibernate": {name: "machine.hibernate"},
	"POST ~/wake":      {name: "machine.wake"},
	"POST ~/stop":      {name: "machine.stop"},
	"POST ~/restart":   {name: "machine.restart"},
	"POST ~/upgrade":   {name: "machine.upgrade"},
	"POST ~/resize":    {name: "machine.resize", body: sizeFields},
	"POST ~/fork":      {name: "machine.fork", body: "names disk_only"},
	"GET ~/check":      {name: "machine.check"},
	"GET ~/events":     {name: "event.list"},

	"GET ~/exec":            {name: runCommand, query: "dir user tty"},
	"POST ~/exec":           {name: runCommand, query: "dir user tty detach"},
	"GET ~/exec/{id}":       {name: "session.attach"},
	"POST ~/exec/{id}/kill": {name: "session.kill", query: "signal"},

	"GET ~/fs/read":      {name: "file.read", query: fileFields},
	"PUT ~/fs/write":     {name: "file.write", query: fileFields + " mode"},
	"GET ~/fs/list":      {name: "file.list", query: fileFields},
	"GET ~/fs/stat":      {name: "file.stat", query: fileFields},
	"DELETE ~/fs/delete": {name: "file.delete", query: fileFields, body: fileFields},
	"GET ~/fs/tar":       {name: "file.read_tree", query: fileFields},
	"PUT ~/fs/tar":       {name: "file.write_tree", query: fileFields},
	"POST ~/fs/rename":   {name: "file.rename", body: moveFields},
	"POST ~/fs/copy":     {name: "file.copy", body: moveFields},
	"POST ~/fs/chmod":    {name: "file.chmod", body: fileFields + " mode"},
	"POST ~/fs/chown":    {name: "file.chown", body: fileFields + " uid gid"},
	"GET ~/fs/watch":     {name: "file.watch", late: true},

	"POST ~/checkpoint":               {name: "checkpoint.create", body: "memory"},
	"GET ~/checkpoints":               {name: "checkpoint.list"},
	"GET ~/checkpoints/{id}":          {name: "checkpoint.get"},
	"DELETE ~/checkpoints/{id}":       {name: "checkpoint.delete"},
	"POST ~/checkpoints/{id}/restore": {name: "checkpoint.restore"},
	"GET ~/checkpoints/{id}/diff":     {name: "checkpoint.diff", query: "to path"},

	"GET ~/services":                    {name: "service.list"},
	"POST ~/services/signal":            {name: "service.signal", body: "name:target signal"},
	"GET ~/services/{service}":          {name: "service.get"},
	"PUT ~/services/{service}":          {name: "service.set", body: "cmd:program args:arguments dir http_port"},
	"DELETE ~/services/{service}":       {name: "service.delete"},
	"POST ~/services/{service}/start":   {name: "service.start"},
	"POST ~/services/{service}/restart": {name: "service.restart"},
	"POST ~/services/{service}/stop":    {name: "service.stop"},
	"GET ~/services/{service}/logs":     {name: "service.logs"},

	"GET ~/tasks":           {name: "task.list"},
	"POST ~/tasks":          {name: "task.set", body: "name:target expire"},
	"PUT ~/tasks":           {name: "task.set", body: "name:target expire"},
	"PUT ~/tasks/{task}":    {name: "task.set", body: "expire"},
	"DELETE ~/tasks/{task}": {name: "task.delete"},

	"GET ~/proxy":                          {name: "port.proxy", late: true},
	"GET ~/ports":                          {name: "port.list"},
	"GET ~/ports/watch":                    {name: "port.watch"},
	"GET ~/ports/published":                {name: "port.list_published"},
	"POST ~/ports/published":               {name: "port.publish", body: "port:target host_address host_port"},
	"DELETE ~/ports/published/{host_port}": {name: "port.unpublish"},
	"POST ~/shares":                        {name: "share.create", body: "duration port"},
	"GET ~/shares":                         {name: "share.list"},
	"DELETE ~/shares/{id}":                 {name: "share.revoke"},

	"GET ~/policy/privileges":    {name: "privileges.get"},
	"POST ~/policy/privileges":   {name: "privileges.set"},
	"DELETE ~/policy/privileges": {name: "privileges.clear"},
	"GET ~/policy/resources":     {name: "resources.get"},
	"POST ~/policy/resources":    {name: "resources.set"},
	"DELETE ~/policy/resources":  {name: "resources.clear"},

	"POST /v1/volumes":            {name: "volume.create", body: "name:target size_bytes"},
	"GET /v1/volumes":             {name: "volume.list"},
	"GET /v1/volumes/{volume}":    {name: "volume.get"},
	"DELETE /v1/volumes/{volume}": {name: "volume.delete"},
	"PUT ~/volumes/{volume}":      {name: "volume.attach", body: "path read_only"},
	"DELETE ~/volumes/{volume}":   {name: "volume.detach"},

	"GET /v1/images":                    {name: "image.list"},
	"GET /v1/images/{name}":             {name: "image.get"},
	"POST /v1/images/pull":              {name: "image.pull", body: "name:target reference:reference"},
	"POST /v1/images/import":            {name: "image.import", query: "name:target"},
	"POST /v1/images/{name}/build":      {name: "image.build"},
	"POST /v1/images/{name}/dockerfile": {name: "image.build"},
	"DELETE /v1/images/{name}":          {name: "image.delete"},
	"POST ~/image":                      {name: "image.save", body: "name:target memory"},
	"GET /v1/usage":                     {name: "storage.get"},

	"POST /v1/networks":             {name: "network.create", body: "name:target"},
	"GET /v1/networks":              {name: "network.list"},
	"DELETE /v1/networks/{network}": {name: "network.delete"},
	"PUT ~/networks/{network}":      {name: "network.join"},
	"DELETE ~/networks/{network}":   {name: "network.leave"},

	"GET /v1/oauth/connections":                {name: "connector.list"},
	"POST /v1/oauth/connections/api_key":       {name: "connector.create"},
	"POST /v1/oauth/connections/custom_api":    {name: "connector.create"},
	"POST /v1/oauth/connections/provision":     {name: "connector.create"},
	"GET /v1/oauth/connections/{connector}":    {name: "connector.get"},
	"PUT /v1/oauth/connections/{connector}":    {name: "connector.update"},
	"PATCH /v1/oauth/connections/{connector}":  {name: "connector.update"},
	"DELETE /v1/oauth/connections/{connector}": {name: "connector.delete"},

	"POST /v1/organizations":              {name: "org.create", body: "name:target"},
	"DELETE /v1/organizations/{org}":      {name: "org.delete"},
	"GET /v1/members":                     {name: "member.list"},
	"POST /v1/members":                    {name: "member.add", body: "email:target role"},
	"PUT /v1/members/{email}":             {name: "member.set_role", body: "role"},
	"DELETE /v1/members/{email}":          {name: "member.remove"},
	"GET /v1/tokens":                      {name: "token.list"},
	"POST /v1/tokens":                     {name: "token.create", body: "name"},
	"POST /v1/organizations/{org}/tokens": {name: "token.create", body: "name"},
	"DELETE /v1/tokens/{id}":              {name: "token.revoke"},
	"DELETE /v1/tokens/self":              {name: "token.revoke"},

	"GET /v1/limits":       {name: "limits.get"},
	"PATCH /v1/limits":     {name: "limits.set"},
	"GET /v1/usage/report": {name: "usage.get"},

	"GET /v1/audit":                    {name: "audit.list"},
	"GET /v1/events":                   {name: "event.list"},
	"POST /v1/webhooks":                {name: "webhook.create", body: "types"},
	"GET /v1/webhooks":                 {name: "webhook.list"},
	"DELETE /v1/webhooks/{webhook}":    {name: "webhook.delete"},
	"POST /v1/webhooks/{webhook}/test": {name: "webhook.test"},
	"GET /metrics":                     {name: "metrics.get"},
}
