name: ndftree
display_name: ndftree
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: ndftree.segment
      title: Segment from strokes
      python_name: ndftree._napari._widget:SegmenterWidget
  widgets:
    - command: ndftree.segment
      display_name: Segment from strokes
