name: rulekb
display_name: rulekb
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: rulekb.dock
      title: Train rules with a brush
      python_name: rulekb.napari.dock:Dock
  widgets:
    - command: rulekb.dock
      display_name: Train rules
