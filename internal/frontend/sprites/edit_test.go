package sprites

import "net/http"

func testEdits(h harness) {
	const files = "POST " + box + "/fs/"
	h.call("PUT "+box+"/fs/write?path=/tmp/edit/a/file", "text", http.StatusOK)
	h.call(files+"copy", `{"source":"a","dest":"b","workingDir":"/tmp/edit","recursive":true,"preserveAttrs":true}`, http.StatusOK).
		has(`{"copied":[{"source":"/tmp/edit/a/file","dest":"/tmp/edit/b/file"}],"count":1,"totalBytes":4}`)
	h.call(files+"rename", `{"source":"b","dest":"c","workingDir":"/tmp/edit"}`, http.StatusOK).
		has(`{"source":"/tmp/edit/b","dest":"/tmp/edit/c"}`)
	h.call(files+"chmod", `{"path":"/tmp/edit/c","mode":"0750","recursive":true}`, http.StatusOK).
		has(`{"path":"/tmp/edit/c/file","mode":"0750"}`, `"count":2`)

	// The Elixir SDK sends the mode as a number.
	h.call(files+"chmod", `{"path":"/tmp/edit/c/file","mode":384}`, http.StatusOK).has(`"mode":"0600"`)
	h.call("GET "+box+"/fs/stat?path=/tmp/edit/c/file", "", http.StatusOK).has(`"mode":"0600"`)

	h.call(files+"chown", `{"path":"/tmp/edit/c","uid":0}`, http.StatusForbidden).has(`"code":"EPERM"`, "asRoot")
	h.call(files+"chown", `{"path":"/tmp/edit/c","uid":null,"gid":"users"}`, http.StatusOK).has(`"uid":1001,"gid":100`)
	h.call(files+"chown", `{"path":"/tmp/edit/c","uid":0,"gid":-1,"recursive":true,"asRoot":true}`, http.StatusOK).
		has(`{"path":"/tmp/edit/c","uid":0,"gid":100}`, `{"path":"/tmp/edit/c/file","uid":0,"gid":1001}`)

	h.call("DELETE "+box+"/fs/delete?path=/tmp/edit/a/file", "", http.StatusOK)
	h.call(files+"copy", `{"source":"/tmp/edit/a","dest":"/tmp/edit/d","recursive":true}`, http.StatusOK).has(`"copied":[]`)
	h.call(files+"rename", `{"source":"/tmp/edit/none","dest":"x"}`, http.StatusNotFound).has(`"code":"ENOENT"`, `"path":"/tmp/edit/none"`)
}

func testBadEdits(h harness) {
	for _, bad := range []struct{ route, body, want string }{
		{"rename", ``, "source is required"},
		{"rename", `{"source":"a"}`, "dest is required"},
		{"rename", `{"source":"a","dest":"b\u0000"}`, "NUL"},
		{"copy", `{"source":"/etc","dest":"etc"}`, "recursive"},
		{"copy", `{"source":"a","dest":"b","recursive":"yes"}`, "recursive"},
		{"chmod", `{"mode":"0644"}`, "path is required"},
		{"chmod", `{"path":"a"}`, "mode is required"},
		{"chmod", `{"path":"a","mode":"u+x"}`, "octal"},
		{"chmod", `{"path":"a","mode":4096}`, "octal"},
		{"chmod", `{"path":"a","mode":-1}`, "whole number"},
		{"chown", `{"path":"a"}`, "uid or gid is required"},
		{"chown", `{"path":"a","uid":1.5}`, "whole number"},
		{"chown", `{"path":"a","uid":4294967295}`, "no user"},
		{"chown", `{"path":"a","gid":"nonesuch"}`, "no group"},
	} {
		h.call("POST "+box+"/fs/"+bad.route, bad.body, http.StatusBadRequest).has(bad.want)
	}
}
