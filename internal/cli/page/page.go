// Package page has what the commands' HTML pages share. A page needs no other file.
//
// Users' text reaches a page only through a template's escaping, and its script only ever makes text nodes of it.
// Besides, the page's policy allows no request, and no script or style but its own.
package page

import (
	"crypto/sha256"
	_ "embed" // for the shared style and script
	"encoding/base64"
	"fmt"
	"html/template"
	"strings"
)

var (
	//go:embed base.css
	baseStyle string
	//go:embed base.js
	baseScript string
)

// Parts are what a page's template must include.
type Parts struct {
	// Policy is the content security policy.
	Policy string
	Style  template.CSS
	Script template.JS
}

// With returns the parts of a page whose own style and script follow the shared ones.
func With(style, script string) Parts {
	style, script = baseStyle+style, baseScript+script
	return Parts{
		Policy: fmt.Sprintf("default-src 'none'; base-uri 'none'; img-src data:; style-src %s; script-src %s", hashSource(style), hashSource(script)),
		Style:  template.CSS(style),
		Script: template.JS(script),
	}
}

// hashSource returns the hash by which a content security policy allows an inline script or style. A browser
// turns CRLF, which a checkout on Windows may have put in, into LF before it hashes.
func hashSource(text string) string {
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
