package sprites

var _ = addAccessRows([]accessRow{
	{"POST /v1/sprites/{name}/backup", forMembers, "checkpoint"},
	{"POST /v1/sprites/{name}/offload", forMembers, "lifecycle"},
	{"GET /v1/sprites/{name}/export", forMembers, "exec"},
	{"POST /v1/imports", forMembers, "create exec"},

	{"GET /v1/backups", forOperator, ""},
	{"POST /v1/backups/verify", forOperator, ""},
	{"POST /v1/backups/collect", forOperator, ""},

	{"GET /v1/nodes", forOperator, ""},
	{"POST /v1/nodes/tokens", forOperator, ""},
	{"DELETE /v1/nodes/{node}", forOperator, ""},
	{"POST /v1/nodes/{node}/drain", forOperator, ""},
	{"DELETE /v1/nodes/{node}/drain", forOperator, ""},
	{"POST /v1/nodes/{node}/failover", forOperator, ""},
	{"POST /v1/sprites/{name}/move", forOperator, ""},
})
