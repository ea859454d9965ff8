# LUTs for grading. For log footage, also name its space with --encoding.
export: [cube, dctl, clf, cdl]
