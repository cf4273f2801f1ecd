<mediawiki xml:lang="en">
  <!-- A tiny encyclopedia, written for the demo. -->
  <page>
    <title>Football</title>
    <revision><text>A game of two teams of eleven, decided by the [[goal]]. See the [[World Cup]].
      [[Category:Sports]]</text></revision>
  </page>
  <page>
    <title>Soccer</title>
    <revision><text>The same game under its American name, played in a [[stadium]] under a [[referee]].
      [[Category:Sports]]</text></revision>
  </page>
  <page>
    <title>Rugby</title>
    <revision><text>A game with an oval ball, in which a [[scrum]] restarts play before the [[referee]].
      [[Category:Sports]]</text></revision>
  </page>
  <page>
    <title>World Cup</title>
    <revision><text>The great tournament of [[football]], or [[soccer]], held in one [[stadium]] after another.
      [[Category:Sports]]</text></revision>
  </page>
  <page>
    <title>Goal</title>
    <revision><text>What wins a match of [[football]] or [[soccer]]. The [[referee]] awards it.
      [[Category:Rules]]</text></revision>
  </page>
  <page>
    <title>Offside</title>
    <revision><text>The rule of [[football]] that every [[soccer]] parent has to have explained.
      [[Category:Rules]]</text></revision>
  </page>
  <page>
    <title>Referee</title>
    <revision><text>The judge of a match of [[football]], [[soccer]] or [[rugby]], who calls [[offside]] in [[football]].
      [[Category:Rules]] [[Category:Jobs]]</text></revision>
  </page>
  <page>
    <title>Stadium</title>
    <revision><text>A ground for [[football]], [[soccer]] and [[rugby]], and now and then for [[jazz]].
      [[Category:Sports]] [[Category:Buildings]]</text></revision>
  </page>
  <page>
    <title>Scrum</title>
    <revision><text>Sixteen [[rugby]] players, pushing.
      [[Category:Rules]]</text></revision>
  </page>
  <page>
    <title>Jazz</title>
    <revision><text>Improvised music, often for [[piano]] and [[saxophone]]. [[Bebop]] is its fast style.
      [[Category:Music]]</text></revision>
  </page>
  <page>
    <title>Bebop</title>
    <revision><text>A fast style of [[jazz]], led by the [[saxophone]].
      [[Category:Music]]</text></revision>
  </page>
  <page>
    <title>Piano</title>
    <revision><text>An instrument with keys, at home in [[jazz]] and in the [[concert hall]].
      [[Category:Instruments]]</text></revision>
  </page>
  <page>
    <title>Saxophone</title>
    <revision><text>A reed instrument of brass, and the voice of [[bebop]].
      [[Category:Instruments]]</text></revision>
  </page>
  <page>
    <title>Concert hall</title>
    <revision><text>A room built around a [[piano]].
      [[Category:Music]] [[Category:Buildings]]</text></revision>
  </page>
</mediawiki>
