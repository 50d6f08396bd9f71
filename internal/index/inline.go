package index

// Inlining stops at these bounds, since a few definitions that each use the
// next twice grow exponentially.
const (
	maxInlinedBytes = 256 << 10
	maxInlinedDepth = 32
)

// InlineReferences replaces each $ref in a tool's input schema by what it
// points at, for hosts and models that cannot follow one. Where a schema
// contains itself, the inner one keeps only its type. A tool without references
// comes back as it was, with no note.
func InlineReferences(t Tool) (inlined Tool, note string) {
	definition := lenientNode(t.Raw)
	root := definition.get("inputSchema")
	found := false
	walk(root, func(schema *node) { found = found || schema.get("$ref") != nil })
	if !found {
		return t, ""
	}
	in := inliner{refs: &references{root: root}, open: map[*node]bool{root: true}}
	inlined, err := ParseTool(definition.set("inputSchema", in.copy(root)).raw())
	if err != nil {
		return t, ""
	}
	return inlined, "inlined its references"
}

type inliner struct {
	refs   *references
	open   map[*node]bool // the targets being copied, outermost to innermost
	copied int            // roughly, in bytes
}

func (in *inliner) copy(schema *node) *node {
	if !schema.is('{') {
		return schema
	}
	result := newObject()
	if ref := schema.get("$ref"); ref != nil {
		result = in.expand(in.refs.target(ref.text()))
	}
	for keyword, value := range schema.all() {
		in.copied += len(keyword)
		switch shape := shapeOf(keyword); {
		case keyword == "$ref" || keyword == "$defs" || keyword == "definitions":
		case shape == oneSchema:
			result.set(keyword, in.copy(value))
		case shape == schemaList:
			list := newArray()
			for _, child := range value.list() {
				in.copied++
				list.elements = append(list.elements, in.copy(child))
			}
			result.set(keyword, list)
		case shape == schemaMap:
			// Properties beside a $ref add to those of its target.
			if result.get(keyword) == nil {
				result.set(keyword, newObject())
			}
			for name, child := range value.all() {
				in.copied += len(name)
				result.get(keyword).set(name, in.copy(child))
			}
		default:
			in.copied += len(value.raw())
			result.set(keyword, value)
		}
	}
	return result
}

func (in *inliner) expand(target *node) *node {
	if !target.is('{') || in.open[target] || len(in.open) > maxInlinedDepth || in.copied > maxInlinedBytes {
		stub := newObject()
		if name := standardType(target.get("type").text()); name != "" {
			stub.set("type", newString(name))
		}
		if allowsType(stub, "array") {
			stub.set("items", newObject())
		}
		return stub
	}
	in.open[target] = true
	defer delete(in.open, target)
	expanded := in.copy(target)
	// A name may be declared only once, and there may be several copies.
	expanded.take("$id")
	expanded.take("$anchor")
	return expanded
}
