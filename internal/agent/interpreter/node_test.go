package interpreter

import (
	"os"
	"strings"
	"testing"
	"time"
)

func TestJavaScriptKeepsWhatCellsDeclare(t *testing.T) {
	b := newBench(t, time.Hour)
	check(t, os.WriteFile(b.home+"/m.mjs", []byte("export const a = 1; export default 2"), 0o644), os.WriteFile(b.home+"/c.js", []byte("exports.c = 3"), 0o644))
	for _, c := range [][2]string{
		{"", ""},
		{"const a = 1, {b, c: [d = 3, ...e]} = {b: 2, c: []}\nlet u; [a, b, d, e, u]", "[ 1, 2, 3, [], undefined ]"},
		{"const a = await Promise.resolve(a + 1); a // again", "2"},
		{"let a; a", ""},
		{"g(); function f() { return 1 } function g() { return f() }", ""},
		{"function f() { return 'new' }; g()", "'new'"},
		{"class K { static n = 1 }\n[1].length", "1"},
		{"class K extends Array {}; const k = () => 1; K.name + k.name", "'Kk'"},
		{"for (var i = 0, j; i < 2; i++) if (i) var v = i; else v = 0\nfor (var key in {z: 1}); for (const p of [1]) {}", ""},
		{"[i, v, key, typeof p]", "[ 2, 1, 'z', 'undefined' ]"},
		{"{x: 1, y: 2}", "{ x: 1, y: 2 }"},
		{"#!/usr/bin/env node\n'use strict'; (1, 2)", "2"},
		{"const crypto = require('crypto'), process = require('process'); typeof crypto.createHash", "'function'"},
		{"[crypto.randomBytes(3).length, (await require('util').promisify(crypto.randomBytes)(2)).length, crypto.getRandomValues(new Int32Array(1)).length]", "[ 3, 2, 1 ]"},
		{"/^[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$/.test(crypto.randomUUID())", "true"},
		{"crypto.randomBytes(-1)", "!RangeError: …"},
		{"import two, {\n a as one } from './m.mjs'\nimport * as path from 'path'; import 'os'; path.join(`${one}`, `${two}`)", "'1/2'"},
		{"async function load() { return (await import('./m.mjs')).a }; await load() + require('./c').c", "4"},
		{"export const ex = 5; export function ef() { return ex }; export default 1; export {}; ef()", "5"},
		{"new Promise((r) => setTimeout(r, 1, 'late')).then(console.log)", "late\n"},
		{"require('child_process').execSync('cat; echo żółw', {stdio: 'inherit'}); undefined", "żółw\n"},
		{"console.log('é'.repeat(1 << 20))", strings.Repeat("é", 1<<20) + "\n"},
		{"'🐢'.repeat(1 << 17)", "'" + strings.Repeat("🐢", 1<<17) + "'"},
		{"const loop = {n: 1n}; loop.loop = loop", "<ref *1> { n: 1n, loop: [Circular *1] }"},
		{"import { none } from './m.mjs'", "!SyntaxError: The module './m.mjs' has no export named 'none'"},
		{"import x from 'none-such'", "!Error: Cannot find module 'none-such'…"},
		{"let let", "!SyntaxError: …"},
		{"await 0; throw 'text'", "!Error: text"},
		{"Promise.reject(new RangeError('r'))", "!RangeError: r"},
	} {
		if o := b.want(javascript, c[0], c[1]); o.stderr != "" {
			t.Errorf("%s: stderr is %q", c[0], o.stderr)
		}
	}
	o := b.want(javascript, "import 'os'\nfunction bad() {\n  null.x\n}\n\nbad()", "!TypeError: …")
	if lines := strings.Split(o.failure.Traceback, "\n"); len(lines) != 3 || !strings.HasSuffix(lines[1], ":3:8)") || !strings.Contains(lines[2], ":6:") {
		t.Errorf("the traceback is %q", lines)
	}
	o = b.want(javascript, "Promise.reject(new Error('stray')); await new Promise((r) => setTimeout(() => { setTimeout(r); throw new Error('timer') }))", "")
	if !strings.Contains(o.stderr, "stray") || !strings.Contains(o.stderr, "timer") {
		t.Errorf("stderr is %q", o.stderr)
	}
	for _, endless := range []string{"console.log(); for (;;);", "await 0; console.log(); await new Promise(() => {})"} {
		b.abandon(javascript, endless)
		b.want(javascript, "ex", "5")
	}
}

func TestJavaScriptTakesVariables(t *testing.T) {
	b := newBench(t, time.Hour)
	const show = "['MACHINE', 'ONCE', 'OWN'].map((name) => process.env[name]).join()"
	b.want(javascript, "const drawn = Math.random; process.env.OWN = 'own'; "+show, "'cell,1,own'", "MACHINE=cell", "ONCE=1")
	b.want(javascript, show, "'first,,own'")
	b.arrive(true, "MACHINE=copy")
	b.want(javascript, show+" + (Math.random === drawn) + new Set(Array.from({length: 5000}, Math.random).filter((n) => n >= 0 && n < 1)).size", "'copy,,ownfalse5000'")
}
