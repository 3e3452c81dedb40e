package sprites

var _ = addAccessRows([]accessRow{
	{"GET /v1/audit", forAdmins, "audit"},
	{"GET /v1/events", forViewers, "read"},
	{"POST /v1/webhooks", forAdmins, "admin"},
	{"GET /v1/webhooks", forAdmins, "admin"},
	{"DELETE /v1/webhooks/{webhook}", forAdmins, "admin"},
	{"POST /v1/webhooks/{webhook}/test", forAdmins, "admin"},
	{"GET /metrics", forScrapers, "metrics"},
})
