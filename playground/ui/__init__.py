"""What every feature draws with: typed state and actions, controls, cards, SVG and charts."""
