// Package catalog holds the rules by which kitbag offers tools: server ids and
// tool names, filters, schemas, result envelopes, self-connect detection, the
// Server Card and client snippets. It starts nothing and contacts nothing.
package catalog
