from engine.models.tree import Tree, visibility


def test_a_node_sees_itself_and_its_ancestors(model):
    tree = Tree(model)
    root, left = tree.extend([5, 6], None)
    right = tree.add(7, root)
    assert visibility([left, right]).tolist() == [[True, True, False], [True, False, True]]
    assert (right.path(), right.depth) == ([root, right], 1)


def test_released_slots_are_taken_again_lowest_first(model):
    tree = Tree(model)
    root, *_ = tree.extend([5, 6, 7], None)
    kept = tree.add(8, root)
    tree.keep(kept)
    assert len(tree) == 2
    assert [node.slot for node in tree.extend([1, 2, 3], kept)] == [1, 2, 4]
